package org.apache.mxnet.infer.calls

/** Interrupts one piece of work on a thread of our own, and never what that thread does before or after it. */
private[calls] final class StopSwitch {
  private var runner = Option.empty[Thread]
  private var isStopped = false

  def during[A](work: => A): A = {
    synchronized {
      runner = Some(Thread.currentThread)
      if (isStopped) stop()
    }
    try work
    finally
      synchronized {
        runner = None
        Thread.interrupted()
      }
  }

  def stop(): Unit = synchronized {
    isStopped = true
    runner.foreach(_.interrupt())
  }
}
