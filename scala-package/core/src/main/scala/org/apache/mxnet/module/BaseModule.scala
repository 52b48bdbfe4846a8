package org.apache.mxnet.module

import java.io.IOException

import scala.annotation.varargs
import scala.util.control.NonFatal

import org.apache.mxnet._

/**
 * A graph with its parameters, which runs on batches. Call `bind`, give it parameters with `initParams` or
 * `setParams`, and then `predict`. One thread at a time may use it.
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

  /** Allocates the module's arrays for inputs of these shapes. The options that concern gradients have no effect. */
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

  /**
   * Runs the graph on one batch, as for inference however the module was bound.
   *
   * @throws UnsupportedOperationException if `isTrain` is `Some(true)`
   */
  def forward(dataBatch: DataBatch, isTrain: Option[Boolean] = None): Unit

  def forward(dataBatch: DataBatch, isTrain: Boolean): Unit = forward(dataBatch, Some(isTrain))

  /** Throws `UnsupportedOperationException`: there are no gradients. */
  def backward(outGrads: Array[NDArray] = null): Unit

  /** The outputs of the last `forward`. They belong to the module, and the next `forward` overwrites them. */
  def getOutputsMerged(): IndexedSeq[NDArray]

  /** As `getOutputsMerged`, with each output split by device. */
  def getOutputs(): IndexedSeq[IndexedSeq[NDArray]]

  /** Adds the outputs of the last `forward` to a metric. */
  def updateMetric(evalMetric: EvalMetric, labels: collection.IndexedSeq[NDArray]): Unit

  /** Copies of the outputs for one batch, without its padding. */
  def predict(batch: DataBatch): IndexedSeq[NDArray] = {
    forward(batch, Some(false))
    val outputs = getOutputsMerged()
    ResourceScope.using() {
      outputs.map(output =>
        (if (batch.pad == 0) output else output.slice(0, output.shape(0) - batch.pad)).copy()
      )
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

  /** Joins each output over the batches, and disposes the parts. */
  private[mxnet] def joined(batches: IndexedSeq[IndexedSeq[NDArray]]): IndexedSeq[NDArray] =
    try ResourceScope.using()(batches.transpose.map(parts => NDArray.concatenate(parts)))
    finally batches.flatten.foreach(_.dispose())
}
