package org.apache.mxnet

import scala.collection.mutable

import org.slf4j.LoggerFactory

/**
 * Collects a statistic of each node's outputs, each gradient and each argument, between `tic` and `toc`. A graph that
 * it is installed on runs much slower.
 *
 * @param interval it collects in every so many batches
 * @param statFunc by default the root of the mean square. The arrays that it makes are freed at once
 */
class Monitor(protected val interval: Int, protected var statFunc: NDArray => NDArray = null) {
  require(interval > 0, s"the interval must be positive, not $interval")
  if (statFunc == null) statFunc = array => NDArray.norm(array).head / math.sqrt(array.size.toDouble).toFloat

  private var collected: Option[mutable.Queue[(Int, String, String)]] = None
  private var step = 0
  private var executors = Vector.empty[Executor]

  val statHelper: MXMonitorCallback = (name, handle) =>
    NDArray.withTemporary(NDArray.wrap(handle, Context.cpu()))(collect(name, _))

  def install(exe: Executor): Unit = if (!executors.contains(exe)) {
    exe.setMonitorCallback(statHelper)
    executors = executors.filterNot(_.isDisposed) :+ exe
  }

  /** Call it before `forward`. */
  def tic(): Unit = {
    if (step % interval == 0) collected = Some(mutable.Queue.empty)
    step += 1
  }

  /** The batch's number, the array's name and the statistic, for all that was collected since `tic`. */
  def toc(): mutable.Queue[(Int, String, String)] = {
    if (collected.isDefined)
      for (
        executor <- executors if !executor.isDisposed; (name, array) <- executor.argDict.toVector.sortBy(_._1)
      )
        collect(name, array)
    try collected.getOrElse(mutable.Queue.empty)
    finally collected = None
  }

  /** Logs what `toc` gives. */
  def tocPrint(): Unit =
    for ((batch, name, value) <- toc())
      LoggerFactory.getLogger(classOf[Monitor]).info(s"Batch: $batch $name $value")

  private def collect(name: String, array: NDArray): Unit = for (queue <- collected) {
    val values = ResourceScope.using()(statFunc(array).toArray)
    queue += ((step, name, if (values.length == 1) values(0).toString else values.mkString("[", ",", "]")))
  }
}
