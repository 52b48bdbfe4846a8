package org.apache.mxnet

import java.util.concurrent.{CyclicBarrier, ExecutionException, FutureTask}
import java.util.concurrent.TimeUnit.MINUTES

/** Runs test code on new threads, and passes their results and failures on. */
object Threads {

  /** Starts `count` threads at the same moment. */
  def inParallel[T](count: Int)(body: Int => T): Seq[T] = {
    val start = new CyclicBarrier(count)
    val tasks = (0 until count).map { index =>
      val task = new FutureTask[T](() => {
        start.await()
        body(index)
      })
      val thread = new Thread(task)
      thread.setDaemon(true)
      thread.start()
      task
    }
    try tasks.map(_.get(10, MINUTES))
    catch { case failure: ExecutionException => throw failure.getCause }
  }

  def onOtherThread[T](body: => T): T = inParallel(1)(_ => body).head
}
