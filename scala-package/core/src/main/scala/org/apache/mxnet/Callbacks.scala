package org.apache.mxnet

/** Called after a batch has been scored. */
trait BatchEndCallback {
  def invoke(epoch: Int, nBatch: Int, evalMetric: EvalMetric): Unit
}

/** Takes a model's state at the end of an epoch, usually to save it. */
trait EpochEndCallback {
  def invoke(
      epoch: Int,
      symbol: Symbol,
      argParams: Map[String, NDArray],
      auxStates: Map[String, NDArray]
  ): Unit
}

/** A running mean over batches. No metric is built in: subclass this one to use `Module.score`. */
abstract class EvalMetric(protected val name: String) {
  protected var numInst: Int = 0
  protected var sumMetric: Double = 0

  /** Adds one batch to `sumMetric` and `numInst`. */
  def update(labels: IndexedSeq[NDArray], preds: IndexedSeq[NDArray]): Unit

  def reset(): Unit = {
    numInst = 0
    sumMetric = 0
  }

  /** The metric's name and its value so far. */
  def get: (Array[String], Array[Float]) = (Array(name), Array((sumMetric / numInst).toFloat))
}
