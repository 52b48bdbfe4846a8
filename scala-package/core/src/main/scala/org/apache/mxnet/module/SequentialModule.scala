package org.apache.mxnet.module

import org.apache.mxnet._
import org.apache.mxnet.optimizer.SGD

/** A chain of modules, in which the outputs of each are the data of the next. `close` closes them all. */
class SequentialModule extends BaseModule with AutoCloseable {
  private var stages = Vector.empty[SequentialModule.Stage]
  private var bound = false

  /**
   * Appends a module. The chain then needs `bind`.
   *
   * @param kwargs `take_labels` hands it the labels, and `auto_wiring` gives the previous outputs its data's names
   */
  def add(module: BaseModule, kwargs: (String, Boolean)*): SequentialModule = {
    val flags = kwargs.toMap
    for (key <- flags.keys)
      require(key == "take_labels" || key == "auto_wiring", s"$key is neither take_labels nor auto_wiring")
    stages :+= SequentialModule.Stage(
      module,
      flags.getOrElse("take_labels", false),
      flags.getOrElse("auto_wiring", false)
    )
    bound = false
    this
  }

  override def dataNames: IndexedSeq[String] = stages.take(1).flatMap(_.module.dataNames)

  override def outputNames: IndexedSeq[String] = stages.takeRight(1).flatMap(_.module.outputNames)

  override def dataShapes: IndexedSeq[DataDesc] = modules.head.dataShapes

  override def labelShapes: IndexedSeq[DataDesc] = labelled.headOption.map(_.labelShapes).orNull

  override def outputShapes: IndexedSeq[(String, Shape)] = modules.last.outputShapes

  def outputDesc: IndexedSeq[DataDesc] = SequentialModule.outputsOf(modules.last)

  override def getParams: (Map[String, NDArray], Map[String, NDArray]) = {
    val (weights, states) = modules.map(_.getParams).unzip
    (weights.flatten.toMap, states.flatten.toMap)
  }

  override def initParams(
      initializer: Initializer = new Uniform(0.01f),
      argParams: Map[String, NDArray] = null,
      auxParams: Map[String, NDArray] = null,
      allowMissing: Boolean = false,
      forceInit: Boolean = false,
      allowExtra: Boolean = false
  ): Unit = {
    modules.foreach(
      _.initParams(initializer, argParams, auxParams, allowMissing, forceInit, allowExtra = true)
    )
    val names = modules.map(_.getParams).flatMap { case (weights, states) => weights.keys ++ states.keys }
    val repeated = names.diff(names.distinct)
    require(
      repeated.isEmpty,
      s"several modules of the chain have a parameter called ${repeated.mkString(", ")}"
    )
  }

  override def bind(
      dataShapes: collection.IndexedSeq[DataDesc],
      labelShapes: Option[collection.IndexedSeq[DataDesc]] = None,
      forTraining: Boolean = true,
      inputsNeedGrad: Boolean = false,
      forceRebind: Boolean = false,
      sharedModule: Option[BaseModule] = None,
      gradReq: String = "write"
  ): Unit =
    if (bound && !forceRebind) BaseModule.logger.warn("The module is bound already; bind did nothing")
    else {
      require(stages.nonEmpty, "the chain is empty: call add first")
      require(sharedModule.isEmpty, "a SequentialModule cannot share another's parameters")
      stages.zipWithIndex.foldLeft(dataShapes.toVector) { case (inputs, (stage, index)) =>
        val names = stage.module.dataNames
        require(
          !stage.isWired || names.length == inputs.length,
          s"module $index takes (${names.mkString(", ")}), but is given (${inputs.map(_.name).mkString(", ")})"
        )
        val data = if (stage.isWired) inputs.zip(names).map { case (input, name) => input.copy(name = name) }
        else inputs
        val labels = labelShapes.filter(_ => stage.takesLabels)
        stage.module.bind(
          data,
          labels,
          forTraining,
          inputsNeedGrad || forTraining && index > 0,
          true,
          None,
          gradReq
        )
        SequentialModule.outputsOf(stage.module)
      }
      bound = true
    }

  /** The weights of all `Module`s are numbered in one sequence, so that the optimizer can tell them apart. */
  override def initOptimizer(
      kvstore: String = "local",
      optimizer: Optimizer = new SGD(),
      resetOptimizer: Boolean = true,
      forceInit: Boolean = false
  ): Unit = modules.foldLeft(Vector.empty[String]) {
    case (earlier, module: Module) =>
      module.initOptimizerAfter(earlier, kvstore, optimizer, resetOptimizer, forceInit)
      earlier ++ module.weightNames
    case (earlier, other) =>
      other.initOptimizer(kvstore, optimizer, resetOptimizer, forceInit)
      earlier
  }

  override def forward(dataBatch: DataBatch, isTrain: Option[Boolean] = None): Unit = {
    def run(stage: SequentialModule.Stage, data: IndexedSeq[NDArray]): Unit = {
      val labels = if (stage.takesLabels) dataBatch.label else null
      stage.module.forward(new DataBatch(data, labels, dataBatch.index, dataBatch.pad), isTrain)
    }
    run(chain.head, dataBatch.data)
    for ((previous, stage) <- modules.zip(chain.tail))
      BaseModule.usingMerged(previous.getOutputs(), previous.getOutputsMerged())(run(stage, _))
  }

  override def backward(outGrads: Array[NDArray] = null): Unit = {
    modules.last.backward(outGrads)
    for ((module, next) <- modules.zip(modules.tail).reverse)
      BaseModule.usingMerged(next.getInputGrads(), next.getInputGradsMerged())(grads =>
        module.backward(grads.toArray)
      )
  }

  override def update(): Unit = modules.foreach(_.update())

  override def getOutputs(): IndexedSeq[IndexedSeq[NDArray]] = modules.last.getOutputs()

  override def getOutputsMerged(): IndexedSeq[NDArray] = modules.last.getOutputsMerged()

  override def getInputGrads(): IndexedSeq[IndexedSeq[NDArray]] = modules.head.getInputGrads()

  override def getInputGradsMerged(): IndexedSeq[NDArray] = modules.head.getInputGradsMerged()

  /** Adds the outputs of each module that takes labels. */
  override def updateMetric(evalMetric: EvalMetric, labels: collection.IndexedSeq[NDArray]): Unit =
    labelled.foreach(_.updateMetric(evalMetric, labels))

  override def installMonitor(monitor: Monitor): Unit = modules.foreach(_.installMonitor(monitor))

  override def close(): Unit = stages.map(_.module).foreach {
    case module: AutoCloseable => module.close()
    case _ => ()
  }

  private[module] override def isBound: Boolean = bound

  private[module] override def hasOptimizer: Boolean = modules.forall(_.hasOptimizer)

  private def chain: Vector[SequentialModule.Stage] = {
    require(bound, "the module is not bound: call bind first")
    stages
  }

  private def modules: Vector[BaseModule] = chain.map(_.module)

  private def labelled: Vector[BaseModule] = chain.filter(_.takesLabels).map(_.module)
}

private object SequentialModule {
  private final case class Stage(module: BaseModule, takesLabels: Boolean, isWired: Boolean)

  private def outputsOf(module: BaseModule): Vector[DataDesc] = {
    val types = module match {
      case own: Module => own.getOutputs().map(_.head.dtype)
      case _ => module.outputShapes.map(_ => DType.Float32)
    }
    module.outputShapes.toVector.zip(types).map { case ((name, shape), dtype) =>
      DataDesc(name, shape, dtype)
    }
  }
}
