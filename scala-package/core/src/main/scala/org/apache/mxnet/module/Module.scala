package org.apache.mxnet.module

import scala.annotation.varargs

import org.apache.mxnet._
import org.apache.mxnet.internal.symbols.SymbolInference
import org.slf4j.LoggerFactory

/**
 * The module of one graph. It binds anew whenever a batch has other shapes than the last.
 *
 * Its arrays belong to no [[ResourceScope]], so it still works after the scope that it was made in. `close` frees
 * them.
 */
class Module private (
    context: Context,
    original: Symbol,
    val dataNames: IndexedSeq[String],
    labelNames: Set[String]
) extends BaseModule
    with AutoCloseable {

  /**
   * @param labelNames inputs that are neither data nor parameters, and need no value
   * @param contexts the first of them runs the whole batch
   * @param workLoadList has no effect
   * @param fixedParamNames has no effect
   */
  def this(
      symbolVar: Symbol,
      dataNames: collection.IndexedSeq[String] = IndexedSeq("data"),
      labelNames: collection.IndexedSeq[String] = IndexedSeq("softmax_label"),
      contexts: Array[Context] = Context.cpu(),
      workLoadList: Option[collection.IndexedSeq[Float]] = None,
      fixedParamNames: Option[Set[String]] = None
  ) = this(
    Module.first(contexts),
    symbolVar,
    Option(dataNames).toVector.flatten,
    Option(labelNames).toVector.flatten.toSet
  )

  private val graph = ResourceScope.detached(original.clone())
  private var weights = Map.empty[String, NDArray]
  private var states = Map.empty[String, NDArray]
  private var initialized = false
  private var binding: Option[Module.Binding] = None

  override def getSymbol: Symbol = if (original.isDisposed) graph.clone() else original

  override def outputNames: IndexedSeq[String] = graph.listOutputs()

  override def dataShapes: IndexedSeq[DataDesc] = bound.data

  override def labelShapes: IndexedSeq[DataDesc] = bound.labels.orNull

  override def outputShapes: IndexedSeq[(String, Shape)] = outputNames.zip(executor.outputs.map(_.shape))

  /** @param sharedModule a bound module whose parameters this one is to use, without copying them */
  override def bind(
      dataShapes: collection.IndexedSeq[DataDesc],
      labelShapes: Option[collection.IndexedSeq[DataDesc]] = None,
      forTraining: Boolean = true,
      inputsNeedGrad: Boolean = false,
      forceRebind: Boolean = false,
      sharedModule: Option[BaseModule] = None,
      gradReq: String = "write"
  ): Unit =
    if (binding.isDefined && !forceRebind) Module.logger.warn("The module is bound already; bind did nothing")
    else {
      Executor.requireGradReq(gradReq)
      for ((sharedWeights, sharedStates) <- sharedModule.map(_.getParams)) share(sharedWeights, sharedStates)
      rebind(dataShapes.toVector, labelShapes.flatMap(Option(_)).map(_.toVector))
    }

  /** Binds to inputs of other shapes, and keeps the parameters. */
  def reshape(
      dataShapes: collection.IndexedSeq[DataDesc],
      labelShapes: Option[collection.IndexedSeq[DataDesc]] = None
  ): Unit = {
    requireBound()
    bind(dataShapes, labelShapes, forceRebind = true)
  }

  override def getParams: (Map[String, NDArray], Map[String, NDArray]) = {
    requireInitialized()
    (weights, states)
  }

  override def initParams(
      initializer: Initializer = new Uniform(0.01f),
      argParams: Map[String, NDArray] = null,
      auxParams: Map[String, NDArray] = null,
      allowMissing: Boolean = false,
      forceInit: Boolean = false,
      allowExtra: Boolean = false
  ): Unit = if (!initialized || forceInit) {
    requireBound()
    val sources = for {
      (own, supplied) <- Vector(weights -> argParams, states -> auxParams)
      (name, array) <- own.toVector.sortBy(_._1)
    } yield {
      val source = Option(supplied).flatMap(_.get(name))
      val isFilledOtherwise = supplied == null && (initializer != null || initialized)
      require(
        source.isDefined || allowMissing || isFilledOtherwise,
        s"there is no value for the parameter $name"
      )
      source.foreach(Executor.requireFits(name, _, array))
      (name, array, source)
    }
    for ((name, array, source) <- sources) source match {
      case Some(value) => if (value ne array) value.copyTo(array)
      case None => if (initializer != null) initializer(name, array)
    }
    initialized = true
  }

  /** With `allowMissing`, a misspelled name would go unnoticed, so a name that the graph lacks needs `allowExtra`. */
  override def setParams(
      argParams: Map[String, NDArray],
      auxParams: Map[String, NDArray],
      allowMissing: Boolean = false,
      forceInit: Boolean = true,
      allowExtra: Boolean = false
  ): Unit = {
    if (allowMissing && !allowExtra)
      for {
        (supplied, known) <- Seq(argParams -> executor.argDict, auxParams -> executor.auxDict)
        if supplied != null
        name <- supplied.keys
      } require(known.contains(name), s"the graph has no parameter called $name")
    super.setParams(argParams, auxParams, allowMissing, forceInit, allowExtra)
  }

  override def forward(dataBatch: DataBatch, isTrain: Option[Boolean] = None): Unit = {
    Executor.requireInference(isTrain.contains(true))
    requireInitialized()
    val labels = Option(dataBatch.label).filter(_.nonEmpty)
    val dataDescs = Module.describe(dataBatch.data, Option(dataBatch.provideDataDesc).getOrElse(dataShapes))
    if (dataDescs.map(_.shape) != dataShapes.map(_.shape)) {
      val labelDescs = Option(dataBatch.provideLabelDesc).orElse(bound.labels)
      rebind(dataDescs, for (arrays <- labels; descs <- labelDescs) yield Module.describe(arrays, descs))
    }
    val labelInputs = bound.labels.toVector.flatten.map(_.name).zip(labels.toVector.flatten)
    val inputs = dataShapes.map(_.name).zip(dataBatch.data) ++
      labelInputs.filter { case (name, _) => executor.argDict.contains(name) }
    executor.forward(false, inputs: _*)
  }

  override def backward(outGrads: Array[NDArray] = null): Unit = throw Executor.noTraining("backward")

  override def getOutputsMerged(): IndexedSeq[NDArray] = executor.outputs.toVector

  override def getOutputs(): IndexedSeq[IndexedSeq[NDArray]] = getOutputsMerged().map(Vector(_))

  override def updateMetric(evalMetric: EvalMetric, labels: collection.IndexedSeq[NDArray]): Unit =
    evalMetric.update(Option(labels).toVector.flatten, getOutputsMerged())

  /** Writes the graph and the parameters. `saveOptStates` must be false. */
  def saveCheckpoint(prefix: String, epoch: Int, saveOptStates: Boolean = false): Unit = {
    if (saveOptStates) throw Executor.noTraining("saving an optimizer's state")
    requireInitialized()
    Model.saveCheckpoint(prefix, epoch, graph, weights, states)
  }

  /** Frees the module's parameters, inputs and outputs. */
  override def close(): Unit = {
    binding.foreach(_.executor.dispose())
    replaceParams(Map.empty, Map.empty)
    graph.dispose()
  }

  private[mxnet] def executor: Executor = bound.executor

  /** Takes as its parameters new references to the memory of these arrays. */
  private[mxnet] def share(argParams: Map[String, NDArray], auxParams: Map[String, NDArray]): Unit = {
    replaceParams(Executor.shared(argParams), Executor.shared(auxParams))
    initialized = true
  }

  private def replaceParams(newWeights: Map[String, NDArray], newStates: Map[String, NDArray]): Unit = {
    for ((old, kept) <- Seq(weights -> newWeights, states -> newStates); (name, array) <- old)
      if (!kept.get(name).exists(_ eq array)) array.dispose()
    weights = newWeights
    states = newStates
  }

  /** Leaves the module as it was if the new shapes do not suit the graph. */
  private def rebind(data: IndexedSeq[DataDesc], labels: Option[IndexedSeq[DataDesc]]): Unit = {
    val arguments = graph.listArguments().toSet
    val inputs = data ++ labels.toVector.flatten.filter(label => arguments(label.name))
    val notParameters = labelNames ++ dataNames ++ inputs.map(_.name) ++ graph.labelInputs
    val held = if (initialized) (weights ++ states) -- notParameters else Map.empty[String, NDArray]
    val variables = arguments ++ graph.listAuxiliaryStates()
    val (argDescs, auxDescs) = SymbolInference.variables(
      graph,
      held.collect { case (name, array) if variables(name) => (name, array.shape) } ++
        inputs.map(input => input.name -> input.shape),
      inputs.map(input => input.name -> input.dtype).toMap
    )

    def arrayFor(desc: DataDesc): NDArray = held.get(desc.name) match {
      case Some(array) if array.context.gpuIndex != Context.resolve(context).gpuIndex =>
        array.convert(desc.dtype, SparseFormat.DEFAULT, context)
      case Some(array) => if (array.dtype == desc.dtype) array else array.asType(desc.dtype)
      case None =>
        require(!initialized || notParameters(desc.name), s"there is no value for the parameter ${desc.name}")
        NDArray.zeros(desc.shape, context, desc.dtype)
    }
    val fresh = ResourceScope.detached(ResourceScope.using() {
      val args = argDescs.map(arrayFor)
      val owned = argDescs.zip(args).collect { case (desc, array) if notParameters(desc.name) => array }
      Executor.bind(graph, context, args, auxDescs.map(arrayFor), owned)
    })
    binding.foreach(_.executor.dispose())
    binding = Some(Module.Binding(fresh, data, labels))
    replaceParams(fresh.argDict -- notParameters, fresh.auxDict)
  }

  private def bound: Module.Binding = {
    requireBound()
    binding.get
  }

  private def requireBound(): Unit = {
    requireOpen()
    require(binding.isDefined, "the module is not bound: call bind first")
  }

  private def requireInitialized(): Unit = {
    requireOpen()
    require(initialized, "the module has no parameters: call initParams or setParams first")
  }

  private def requireOpen(): Unit =
    if (graph.isDisposed) throw new IllegalStateException("the module is closed")
}

object Module {
  private val logger = LoggerFactory.getLogger(classOf[Module])

  /** Reads a checkpoint. The module has its parameters, and only needs `bind`. `loadOptimizerStates` must be false. */
  def loadCheckpoint(
      prefix: String,
      epoch: Int,
      loadOptimizerStates: Boolean = false,
      dataNames: collection.IndexedSeq[String] = IndexedSeq("data"),
      labelNames: collection.IndexedSeq[String] = IndexedSeq("softmax_label"),
      contexts: Array[Context] = Context.cpu(),
      workLoadList: Option[collection.IndexedSeq[Float]] = None,
      fixedParamNames: Option[Set[String]] = None
  ): Module = {
    if (loadOptimizerStates) throw Executor.noTraining("loading an optimizer's state")
    ResourceScope.using() {
      val (symbol, argParams, auxParams) = Model.loadCheckpoint(prefix, epoch)
      val module = new Module(symbol, dataNames, labelNames, contexts, workLoadList, fixedParamNames)
      module.share(argParams, auxParams)
      module
    }
  }

  /** Builds a module from Java, with the constructor's defaults. */
  class Builder(modelDef: Symbol) {
    private var contexts = Array(Context.cpu())
    private var dataNames = Vector("data")
    private var labelNames = Vector("softmax_label")
    private var workLoadList: Option[Vector[Float]] = None
    private var fixedParamNames: Option[Set[String]] = None

    @varargs def setContext(ctx: Context*): Builder = { contexts = ctx.toArray; this }

    @varargs def setDataNames(name: String*): Builder = { dataNames = name.toVector; this }

    @varargs def setLabelNames(name: String*): Builder = { labelNames = name.toVector; this }

    @varargs def setWorkLoadList(workloads: Float*): Builder = {
      workLoadList = Some(workloads.toVector); this
    }

    @varargs def setFixedParamNames(name: String*): Builder = { fixedParamNames = Some(name.toSet); this }

    def build(): Module = new Module(modelDef, dataNames, labelNames, contexts, workLoadList, fixedParamNames)
  }

  private final case class Binding(
      executor: Executor,
      data: IndexedSeq[DataDesc],
      labels: Option[IndexedSeq[DataDesc]]
  )

  private def first(contexts: Array[Context]): Context = {
    require(contexts.nonEmpty, "a module needs at least one context")
    contexts.head
  }

  private def describe(arrays: IndexedSeq[NDArray], like: IndexedSeq[DataDesc]): IndexedSeq[DataDesc] = {
    require(
      arrays.length == like.length,
      s"the batch has ${arrays.length} arrays for the inputs ${like.map(_.name).mkString(", ")}"
    )
    like.zip(arrays).map { case (desc, array) => desc.copy(shape = array.shape) }
  }
}
