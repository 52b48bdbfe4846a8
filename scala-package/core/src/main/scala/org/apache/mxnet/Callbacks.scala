package org.apache.mxnet

import java.util.Locale

import org.slf4j.LoggerFactory

/** Called after a batch has been trained on or scored. */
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

object Callback {

  /** Logs the samples per second and the metric, every `frequent` batches. */
  class Speedometer(batchSize: Int, frequent: Int = 50) extends BatchEndCallback {
    require(frequent > 0, s"frequent must be positive, not $frequent")

    private val logger = LoggerFactory.getLogger(classOf[Speedometer])
    private var lastCount = Int.MaxValue
    private var startCount = 0
    private var startNanos = 0L

    override def invoke(epoch: Int, count: Int, evalMetric: EvalMetric): Unit = {
      val (now, isNewEpoch) = (System.nanoTime, count <= lastCount)
      lastCount = count
      if (!isNewEpoch && count % frequent == 0) {
        val speed = (count - startCount) * 1e9 * batchSize / (now - startNanos)
        val line =
          "Epoch[%d] Batch [%d]\tSpeed: %.2f samples/sec".formatLocal(Locale.ROOT, epoch, count, speed)
        val scores =
          Option(evalMetric).map(_.get).toVector.flatMap { case (names, values) => names.zip(values) }
        if (scores.isEmpty) logger.info(line)
        for ((name, value) <- scores)
          logger.info("%s\tTrain-%s=%f".formatLocal(Locale.ROOT, line, name, value))
      }
      if (isNewEpoch || count % frequent == 0) {
        startCount = count
        startNanos = now
      }
    }
  }
}
