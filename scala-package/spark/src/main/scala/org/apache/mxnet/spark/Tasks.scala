package org.apache.mxnet.spark

import java.util.concurrent.{ExecutionException, Future, ThreadFactory, TimeoutException}
import java.util.concurrent.TimeUnit.MILLISECONDS

import org.apache.spark.{TaskContext, TaskKilledException}
import org.apache.spark.resource.ResourceInformation

/** Resources, threads and cancellation. Spark marks a task as killed, but by default does not interrupt its thread. */
private[spark] object Tasks {
  private val PollMillis = 100L

  /** The number of the first GPU among a task's resources. */
  def gpu(resources: Map[String, ResourceInformation]): Option[Int] =
    resources.get("gpu").flatMap(_.addresses.headOption).map { address =>
      require(
        address.matches("\\d{1,9}"),
        s"the task's GPU is '$address', but discovery must give its number"
      )
      address.toInt
    }

  def stopIfKilled(task: TaskContext): Unit = if (task.isInterrupted()) throw new TaskKilledException

  def await[A](result: Future[A], task: TaskContext): A = {
    def poll(): Option[A] =
      try Some(result.get(PollMillis, MILLISECONDS))
      catch {
        case failure: ExecutionException => throw failure.getCause
        case _: TimeoutException =>
          stopIfKilled(task)
          None
      }
    Iterator.continually(poll()).collectFirst { case Some(value) => value }.get
  }

  def daemons(name: String): ThreadFactory = { work =>
    val thread = new Thread(work, name)
    thread.setDaemon(true)
    thread
  }
}
