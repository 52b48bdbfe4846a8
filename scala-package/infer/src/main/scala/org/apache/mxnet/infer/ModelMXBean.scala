package org.apache.mxnet.infer

/**
 * What one open model has done, as its `metrics` and JMX show it. Each photo counts as a call.
 *
 * Latencies include the wait in the queue, and are over the latest 1,024 answers. Before the first, they are 0.
 */
trait ModelMXBean {

  /** The model's location or name. */
  def getModel: String

  /** The calls that have ended, in whatever way. Refused ones never began. */
  def getCalls: Long

  /** Those that gave no answer: bad photos, faults, timeouts, interrupts and cancellations. */
  def getFailures: Long

  /** The failures that were timeouts. */
  def getTimeouts: Long

  /** The asynchronous calls that found the queue full. */
  def getRefusals: Long

  /** The calls that run or wait now. */
  def getActiveCalls: Int

  /** Those of them that wait for a worker. */
  def getQueueLength: Int

  /** The photos that have shared a run of the model with others. */
  def getBatchedCalls: Long

  def getMedianLatencyMillis: Double

  def getP99LatencyMillis: Double

  def getMaxLatencyMillis: Double

  /** `NativeMemory.liveBytes`, which counts all models and arrays. */
  def getNativeBytes: Long

  /** `NativeMemory.maxBytes`. */
  def getMaxNativeBytes: Long
}
