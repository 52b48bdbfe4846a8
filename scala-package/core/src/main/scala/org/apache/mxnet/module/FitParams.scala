package org.apache.mxnet.module

import org.apache.mxnet._
import org.apache.mxnet.optimizer.SGD

/** The options of `BaseModule.fit`. By default it measures `Accuracy`, and trains with `SGD` from `Uniform(0.01f)`. */
class FitParams {
  private[module] var evalMetric: EvalMetric = new Accuracy
  private[module] var validationMetric: Option[EvalMetric] = None
  private[module] var epochEndCallback: Option[EpochEndCallback] = None
  private[module] var batchEndCallback: Option[BatchEndCallback] = None
  private[module] var evalEndCallback: Option[BatchEndCallback] = None
  private[module] var evalBatchEndCallback: Option[BatchEndCallback] = None
  private[module] var kvStore: String = "local"
  private[module] var optimizer: Optimizer = new SGD
  private[module] var initializer: Initializer = new Uniform(0.01f)
  private[module] var argParams: Map[String, NDArray] = _
  private[module] var auxParams: Map[String, NDArray] = _
  private[module] var allowMissing: Boolean = false
  private[module] var forceRebind: Boolean = false
  private[module] var forceInit: Boolean = false
  private[module] var beginEpoch: Int = 0
  private[module] var monitor: Option[Monitor] = None

  def setEvalMetric(evalMetric: EvalMetric): FitParams = { this.evalMetric = evalMetric; this }

  /** The metric for `evalData`, if it is not the one for training. */
  def setValidationMetric(metric: EvalMetric): FitParams = { validationMetric = Option(metric); this }

  def setEpochEndCallback(epochEndCallback: EpochEndCallback): FitParams = {
    this.epochEndCallback = Option(epochEndCallback); this
  }

  def setBatchEndCallback(batchEndCallback: BatchEndCallback): FitParams = {
    this.batchEndCallback = Option(batchEndCallback); this
  }

  def setEvalEndCallback(evalEndCallback: BatchEndCallback): FitParams = {
    this.evalEndCallback = Option(evalEndCallback); this
  }

  def setEvalBatchEndCallback(evalBatchEndCallback: BatchEndCallback): FitParams = {
    this.evalBatchEndCallback = Option(evalBatchEndCallback); this
  }

  def setKVStore(kvStore: String): FitParams = { this.kvStore = kvStore; this }

  def setOptimizer(optimizer: Optimizer): FitParams = { this.optimizer = optimizer; this }

  def setInitializer(initializer: Initializer): FitParams = { this.initializer = initializer; this }

  def setArgParams(argParams: Map[String, NDArray]): FitParams = { this.argParams = argParams; this }

  def setAuxParams(auxParams: Map[String, NDArray]): FitParams = { this.auxParams = auxParams; this }

  /** Whether the initializer fills the parameters that the maps lack. */
  def setAllowMissing(allowMissing: Boolean): FitParams = { this.allowMissing = allowMissing; this }

  def setForceRebind(forceRebind: Boolean): FitParams = { this.forceRebind = forceRebind; this }

  def setForceInit(forceInit: Boolean): FitParams = { this.forceInit = forceInit; this }

  /** The number of the first epoch: that of the checkpoint, when a run is resumed. */
  def setBeginEpoch(beginEpoch: Int): FitParams = { this.beginEpoch = beginEpoch; this }

  def setMonitor(monitor: Monitor): FitParams = { this.monitor = Option(monitor); this }
}
