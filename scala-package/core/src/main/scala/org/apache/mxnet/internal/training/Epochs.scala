package org.apache.mxnet.internal.training

import org.apache.mxnet.{DataBatch, DataIter, EvalMetric, Monitor, ResourceScope}
import org.apache.mxnet.module.BaseModule
import org.slf4j.Logger

/** What the loops of `Module` and `FeedForward` have in common. */
private[mxnet] object Epochs {

  /**
   * Uses the next batch. A program's own iterator may keep its arrays or hand them out again, so they join no scope
   * and are left to the garbage collector.
   */
  def withNext[A](batches: DataIter)(use: DataBatch => A): A = {
    val batch = ResourceScope.detached(batches.next())
    try use(batch)
    finally if (batches.makesNewArrays) batch.dispose()
  }

  def trainOnNext(module: BaseModule, batches: DataIter, metric: EvalMetric, monitor: Option[Monitor]): Unit =
    withNext(batches) { batch =>
      monitor.foreach(_.tic())
      module.forwardBackward(batch)
      module.update()
      module.updateMetric(metric, batch.label)
      monitor.foreach(_.tocPrint())
    }

  /** Resets `metric`, adds the remaining batches to it, and gives their number. */
  def evaluate(module: BaseModule, batches: DataIter, metric: EvalMetric)(afterBatch: Int => Unit): Int = {
    metric.reset()
    var count = 0
    while (batches.hasNext) {
      withNext(batches) { batch =>
        module.forward(batch, Some(false))
        module.updateMetric(metric, batch.label)
      }
      afterBatch(count)
      count += 1
    }
    count
  }

  def logMetric(logger: Logger, epoch: Int, phase: String, metric: EvalMetric): Unit = {
    val (names, values) = metric.get
    for ((name, value) <- names.zip(values)) logger.info(s"Epoch[$epoch] $phase-$name=$value")
  }

  /** Runs the training of one epoch, and logs its metric and its milliseconds. */
  def logged(logger: Logger, epoch: Int, metric: EvalMetric)(train: => Unit): Unit = {
    val start = System.nanoTime
    metric.reset()
    train
    logMetric(logger, epoch, "Train", metric)
    logger.info(s"Epoch[$epoch] Time cost=${(System.nanoTime - start) / 1000000}")
  }
}
