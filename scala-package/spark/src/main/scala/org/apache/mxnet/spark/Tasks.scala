package org.apache.mxnet.spark

import java.util.concurrent.{ExecutionException, Future, ThreadFactory, TimeoutException}
import java.util.concurrent.TimeUnit.MILLISECONDS

import org.apache.spark.{TaskContext, TaskKilledException}

/** Threads and cancellation. Spark marks a task as killed, but by default does not interrupt its thread. */
private[spark] object Tasks {
  private val PollMillis = 100L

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
