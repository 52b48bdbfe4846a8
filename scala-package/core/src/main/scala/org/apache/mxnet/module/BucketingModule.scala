package org.apache.mxnet.module

import scala.collection.mutable

import org.apache.mxnet._
import org.apache.mxnet.internal.closingOnFailure
import org.apache.mxnet.optimizer.SGD

/**
 * One set of parameters under several graphs, such as a recurrent network unrolled to several lengths. A batch's
 * `bucketKey` selects the graph. `close` frees all of them.
 *
 * @param symGen gives a key's graph, and the names of its data and its labels
 * @param defaultBucketKey the key whose graph has every parameter
 */
class BucketingModule(
    symGen: AnyRef => (Symbol, collection.IndexedSeq[String], collection.IndexedSeq[String]),
    defaultBucketKey: AnyRef,
    contexts: Array[Context] = Context.cpu(),
    workLoadList: Option[collection.IndexedSeq[Float]] = None,
    fixedParamNames: Option[Set[String]] = None
) extends BaseModule
    with AutoCloseable {
  private lazy val default: Module = generate(defaultBucketKey)
  private val others = mutable.Map.empty[AnyRef, Module]
  private var selected: Option[Module] = None
  private var monitor: Option[Monitor] = None

  override def dataNames: IndexedSeq[String] = current.dataNames

  override def outputNames: IndexedSeq[String] = current.outputNames

  override def dataShapes: IndexedSeq[DataDesc] = current.dataShapes

  override def labelShapes: IndexedSeq[DataDesc] = current.labelShapes

  override def outputShapes: IndexedSeq[(String, Shape)] = current.outputShapes

  /** The graph of the current bucket. */
  override def getSymbol: Symbol = current.getSymbol

  override def getParams: (Map[String, NDArray], Map[String, NDArray]) = default.getParams

  override def setParams(
      argParams: Map[String, NDArray],
      auxParams: Map[String, NDArray],
      allowMissing: Boolean = false,
      forceInit: Boolean = true,
      allowExtra: Boolean = false
  ): Unit = default.setParams(argParams, auxParams, allowMissing, forceInit, allowExtra)

  override def initParams(
      initializer: Initializer = new Uniform(0.01f),
      argParams: Map[String, NDArray] = null,
      auxParams: Map[String, NDArray] = null,
      allowMissing: Boolean = false,
      forceInit: Boolean = false,
      allowExtra: Boolean = false
  ): Unit = default.initParams(initializer, argParams, auxParams, allowMissing, forceInit, allowExtra)

  /** Binds the default bucket. Each other one is bound by its first batch. */
  override def bind(
      dataShapes: collection.IndexedSeq[DataDesc],
      labelShapes: Option[collection.IndexedSeq[DataDesc]] = None,
      forTraining: Boolean = true,
      inputsNeedGrad: Boolean = false,
      forceRebind: Boolean = false,
      sharedModule: Option[BaseModule] = None,
      gradReq: String = "write"
  ): Unit = {
    default.bind(dataShapes, labelShapes, forTraining, inputsNeedGrad, forceRebind, sharedModule, gradReq)
    if (forceRebind) closeOthers()
  }

  /** Makes a bucket the current one, and binds it to these shapes if it is new. */
  def switchBucket(
      bucketKey: AnyRef,
      dataShapes: collection.IndexedSeq[DataDesc],
      labelShapes: Option[collection.IndexedSeq[DataDesc]] = None
  ): Unit = selected = Some(bucket(bucketKey)(_ => (dataShapes, labelShapes)))

  /** Binds a batch's bucket ahead of time. The current one stays. */
  def prepare(dataBatch: DataBatch): Unit = bucketOf(dataBatch)

  override def initOptimizer(
      kvstore: String = "local",
      optimizer: Optimizer = new SGD(),
      resetOptimizer: Boolean = true,
      forceInit: Boolean = false
  ): Unit = default.initOptimizer(kvstore, optimizer, resetOptimizer, forceInit)

  override def forward(dataBatch: DataBatch, isTrain: Option[Boolean] = None): Unit = {
    selected = Some(bucketOf(dataBatch))
    current.forward(dataBatch, isTrain)
  }

  override def backward(outGrads: Array[NDArray] = null): Unit = current.backward(outGrads)

  override def update(): Unit = {
    if (current ne default) current.borrowOptimizer(default)
    current.update()
  }

  override def getOutputs(): IndexedSeq[IndexedSeq[NDArray]] = current.getOutputs()

  override def getOutputsMerged(): IndexedSeq[NDArray] = current.getOutputsMerged()

  override def getInputGrads(): IndexedSeq[IndexedSeq[NDArray]] = current.getInputGrads()

  override def getInputGradsMerged(): IndexedSeq[NDArray] = current.getInputGradsMerged()

  override def updateMetric(evalMetric: EvalMetric, labels: collection.IndexedSeq[NDArray]): Unit =
    current.updateMetric(evalMetric, labels)

  override def installMonitor(monitor: Monitor): Unit = {
    (default +: others.values.toVector).foreach(_.installMonitor(monitor))
    this.monitor = Some(monitor)
  }

  override def close(): Unit = {
    closeOthers()
    default.close()
  }

  private[mxnet] def defaultModule: Module = default

  private[module] override def isBound: Boolean = default.isBound

  private[module] override def hasOptimizer: Boolean = default.hasOptimizer

  private def current: Module = selected.getOrElse(default)

  private def closeOthers(): Unit = {
    others.values.foreach(_.close())
    others.clear()
    selected = None
  }

  /** The generator may keep symbols for its next call, so what it makes joins no scope. */
  private def generate(key: AnyRef): Module = {
    val (symbol, dataNames, labelNames) = ResourceScope.detached(symGen(key))
    new Module(symbol, dataNames, labelNames, contexts, workLoadList, fixedParamNames)
  }

  private def bucketOf(batch: DataBatch): Module = bucket(batch.bucketKey) { module =>
    val data = Option(batch.provideDataDesc).getOrElse(Module.describe(module.dataNames, batch.data))
    (data, Option(batch.provideLabelDesc))
  }

  private def bucket(key: AnyRef)(
      inputs: Module => (collection.IndexedSeq[DataDesc], Option[collection.IndexedSeq[DataDesc]])
  ): Module =
    if (key == null || key == defaultBucketKey) default
    else
      others.getOrElseUpdate(
        key,
        closingOnFailure(generate(key)) { module =>
          val (data, labels) = inputs(module)
          module.bindLike(default, data, labels)
          monitor.foreach(module.installMonitor)
          module
        }
      )
}
