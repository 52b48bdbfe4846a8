package org.apache.mxnet.module

import java.io.IOException

import scala.annotation.varargs
import scala.util.control.NonFatal

import org.apache.mxnet._
import org.apache.mxnet.internal.training.Epochs
import org.apache.mxnet.optimizer.SGD
import org.slf4j.{Logger, LoggerFactory}

/**
 * A graph with its parameters, which runs on batches. `fit` trains it. Step by step: call `bind`, give it parameters
 * with `initParams` or `setParams`, and then `predict`, or `initOptimizer` and then `forwardBackward` and `update`.
 * One thread at a time may use it.
 */
abstract class BaseModule {

  /** The graph, or null if the module has no single one. */
  def getSymbol: Symbol = null

  def dataNames: IndexedSeq[String]

  def outputNames: IndexedSeq[String]

  /** The data that the module is bound to. */
  def dataShapes: IndexedSeq[DataDesc]

  /** The labels that the module is bound to, or null. */
  def labelShapes: IndexedSeq[DataDesc]

  def outputShapes: IndexedSeq[(String, Shape)]

  /**
   * Allocates the module's arrays for inputs of these shapes.
   *
   * @param forTraining whether `backward` is to work, and whether `forward` trains unless it is told otherwise
   * @param inputsNeedGrad whether `backward` also gives the data's gradients
   * @param gradReq whether `backward` is to `write` the gradients, to `add` to them, or neither, `null`
   */
  def bind(
      dataShapes: collection.IndexedSeq[DataDesc],
      labelShapes: Option[collection.IndexedSeq[DataDesc]] = None,
      forTraining: Boolean = true,
      inputsNeedGrad: Boolean = false,
      forceRebind: Boolean = false,
      sharedModule: Option[BaseModule] = None,
      gradReq: String = "write"
  ): Unit

  /** The form of `bind` for Java. */
  @varargs def bind(
      forTraining: Boolean,
      inputsNeedGrad: Boolean,
      forceRebind: Boolean,
      dataShape: DataDesc*
  ): Unit =
    bind(dataShape.toVector, None, forTraining, inputsNeedGrad, forceRebind, None, "write")

  /** The weights and the auxiliary states. They belong to the module. */
  def getParams: (Map[String, NDArray], Map[String, NDArray])

  /**
   * Copies each parameter from its map. `initializer` fills those whose map is null or, with `allowMissing`, lacks
   * them. Does nothing if the module has its parameters already, unless `forceInit` is set.
   */
  def initParams(
      initializer: Initializer = new Uniform(0.01f),
      argParams: Map[String, NDArray] = null,
      auxParams: Map[String, NDArray] = null,
      allowMissing: Boolean = false,
      forceInit: Boolean = false,
      allowExtra: Boolean = false
  ): Unit

  /** Copies the parameters from the maps. With `allowMissing`, those that they lack keep their values. */
  def setParams(
      argParams: Map[String, NDArray],
      auxParams: Map[String, NDArray],
      allowMissing: Boolean = false,
      forceInit: Boolean = true,
      allowExtra: Boolean = false
  ): Unit = initParams(null, argParams, auxParams, allowMissing, forceInit, allowExtra)

  /** Writes the parameters as a checkpoint's params file. */
  def saveParams(fname: String): Unit = {
    val (argParams, auxParams) = getParams
    Model.saveParams(fname, argParams, auxParams)
  }

  /** Copies the parameters from a checkpoint's params file. */
  @throws(classOf[IOException])
  def loadParams(fname: String): Unit = ResourceScope.using() {
    val (argParams, auxParams) =
      try Model.loadParams(fname)
      catch { case invalid: IllegalArgumentException => throw new IOException(invalid.getMessage, invalid) }
    setParams(argParams, auxParams)
  }

  /** @param isTrain whether `Dropout` and `BatchNorm` act as in training; by default, `bind`'s `forTraining` */
  def forward(dataBatch: DataBatch, isTrain: Option[Boolean] = None): Unit

  def forward(dataBatch: DataBatch, isTrain: Boolean): Unit = forward(dataBatch, Some(isTrain))

  /** Computes the gradients of the last `forward`. Outputs that are no losses need their gradients in `outGrads`. */
  def backward(outGrads: Array[NDArray] = null): Unit

  /** The passes of one training step, without its `update`. */
  def forwardBackward(dataBatch: DataBatch): Unit = {
    forward(dataBatch, Some(true))
    backward()
  }

  /**
   * Chooses what `update` does. Does nothing if the module has an optimizer already, unless `forceInit` is set.
   *
   * @param kvstore any name of a local [[KVStore]]; all train alike
   * @param resetOptimizer whether to tell the optimizer the weights' names and factors, and to have it divide the
   *   gradients by the batch size
   */
  def initOptimizer(
      kvstore: String = "local",
      optimizer: Optimizer = new SGD(),
      resetOptimizer: Boolean = true,
      forceInit: Boolean = false
  ): Unit

  /** Applies the optimizer to the gradients of the last `backward`. */
  def update(): Unit

  /** The data's gradients, for a module that was bound with `inputsNeedGrad`. They are owned as the outputs are. */
  def getInputGradsMerged(): IndexedSeq[NDArray]

  /** As `getInputGradsMerged`, with each gradient split by device. */
  def getInputGrads(): IndexedSeq[IndexedSeq[NDArray]]

  def installMonitor(monitor: Monitor): Unit

  /**
   * Trains up to, but without, the epoch `numEpoch`, and scores `evalData` after each. First it binds the module, and
   * gives it parameters and an optimizer, where it lacks them.
   */
  def fit(
      trainData: DataIter,
      evalData: Option[DataIter] = None,
      numEpoch: Int = 1,
      fitParams: FitParams = new FitParams()
  ): Unit = {
    import fitParams._
    require(numEpoch > 0, s"numEpoch must be positive, not $numEpoch")
    if (!isBound || forceRebind)
      bind(trainData.provideDataDesc, Option(trainData.provideLabelDesc), forceRebind = forceRebind)
    monitor.foreach(installMonitor)
    initParams(initializer, argParams, auxParams, allowMissing, forceInit)
    if (!hasOptimizer) initOptimizer(kvStore, fitParams.optimizer)

    for (epoch <- beginEpoch until numEpoch) {
      Epochs.logged(BaseModule.logger, epoch, evalMetric) {
        if (!trainData.hasNext) trainData.reset()
        var number = 0
        while (trainData.hasNext) {
          Epochs.trainOnNext(this, trainData, evalMetric, monitor)
          batchEndCallback.foreach(_.invoke(epoch, number, evalMetric))
          number += 1
        }
      }
      for (callback <- epochEndCallback) callback.invoke(epoch, getSymbol, getParams._1, getParams._2)
      for (batches <- evalData) {
        val metric = validationMetric.getOrElse(evalMetric)
        batches.reset()
        val count = Epochs.evaluate(this, batches, metric)(n =>
          evalBatchEndCallback.foreach(_.invoke(epoch, n, metric))
        )
        evalEndCallback.foreach(_.invoke(epoch, count, metric))
        Epochs.logMetric(BaseModule.logger, epoch, "Validation", metric)
      }
      trainData.reset()
    }
  }

  /** These spare `fit` a warning. A program's own module is simply asked again. */
  private[module] def isBound: Boolean = false
  private[module] def hasOptimizer: Boolean = false

  /**
   * The outputs of the last `forward`. With one context they belong to the module, and the next `forward` overwrites
   * them. With several they are joined into new arrays, which are the caller's.
   */
  def getOutputsMerged(): IndexedSeq[NDArray]

  /** As `getOutputsMerged`, with each output split by device. */
  def getOutputs(): IndexedSeq[IndexedSeq[NDArray]]

  /** Adds the outputs of the last `forward` to a metric. */
  def updateMetric(evalMetric: EvalMetric, labels: collection.IndexedSeq[NDArray]): Unit

  /** Copies of the outputs for one batch, without its padding. */
  def predict(batch: DataBatch): IndexedSeq[NDArray] = {
    forward(batch, Some(false))
    BaseModule.usingMerged(getOutputs(), getOutputsMerged()) { outputs =>
      ResourceScope.using() {
        outputs.map(output =>
          (if (batch.pad == 0) output else output.slice(0, output.shape(0) - batch.pad)).copy()
        )
      }
    }
  }

  /** The outputs for each of the first `numBatch` batches, or for all if it is -1. Disposes the batches. */
  def predictEveryBatch(
      evalData: DataIter,
      numBatch: Int = -1,
      reset: Boolean = true
  ): IndexedSeq[IndexedSeq[NDArray]] = {
    var results = Vector.empty[IndexedSeq[NDArray]]
    try forEachBatch(evalData, numBatch, reset)((batch, _) => results :+= predict(batch))
    catch {
      case NonFatal(failure) =>
        results.flatten.foreach(_.dispose())
        throw failure
    }
    results
  }

  /** As `predictEveryBatch`, with each output joined along its first axis. */
  def predict(evalData: DataIter, numBatch: Int = -1, reset: Boolean = true): IndexedSeq[NDArray] =
    BaseModule.joined(predictEveryBatch(evalData, numBatch, reset))

  /** Resets `evalMetric`, adds the first `numBatch` batches to it, and returns it. Disposes the batches. */
  def score(
      evalData: DataIter,
      evalMetric: EvalMetric,
      numBatch: Int = Integer.MAX_VALUE,
      batchEndCallback: Option[BatchEndCallback] = None,
      scoreEndCallback: Option[BatchEndCallback] = None,
      reset: Boolean = true,
      epoch: Int = 0
  ): EvalMetric = {
    evalMetric.reset()
    val batches = forEachBatch(evalData, numBatch, reset) { (batch, number) =>
      forward(batch, Some(false))
      updateMetric(evalMetric, batch.label)
      batchEndCallback.foreach(_.invoke(epoch, number, evalMetric))
    }
    scoreEndCallback.foreach(_.invoke(epoch, batches, evalMetric))
    evalMetric
  }

  private def forEachBatch(batches: DataIter, limit: Int, reset: Boolean)(
      action: (DataBatch, Int) => Unit
  ): Int = {
    if (reset) batches.reset()
    var count = 0
    while (count != limit && batches.hasNext) {
      val batch = batches.next()
      try action(batch, count)
      finally batch.dispose()
      count += 1
    }
    count
  }
}

object BaseModule {
  private[module] val logger: Logger = LoggerFactory.getLogger(classOf[BaseModule])

  /** Uses the merged arrays, and then frees those that had to be joined from several parts. */
  private[module] def usingMerged[A](parts: IndexedSeq[IndexedSeq[NDArray]], merged: IndexedSeq[NDArray])(
      use: IndexedSeq[NDArray] => A
  ): A =
    try use(merged)
    finally
      for ((own, whole) <- parts.zip(merged) if own.length > 1 && !own.exists(_ eq whole)) whole.dispose()

  /** Joins each output over the batches, and disposes the parts. */
  private[mxnet] def joined(batches: IndexedSeq[IndexedSeq[NDArray]]): IndexedSeq[NDArray] =
    try ResourceScope.using()(batches.transpose.map(parts => NDArray.concatenate(parts)))
    finally batches.flatten.foreach(_.dispose())
}
