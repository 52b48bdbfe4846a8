package org.apache.mxnet.infer.calls

import java.util.{Collections, WeakHashMap}
import java.util.concurrent._
import java.util.concurrent.TimeUnit.{NANOSECONDS, SECONDS}

import org.apache.mxnet.Compat.Converters._

/** One model's threads. They start on demand and end when idle, so a model that was never closed keeps none. */
private[calls] final class ModelThreads {
  import ModelThreads._

  private val started = Collections.newSetFromMap(new WeakHashMap[Thread, java.lang.Boolean])
  private val pool = new ThreadPoolExecutor(
    0,
    Int.MaxValue,
    IdleSeconds,
    SECONDS,
    new SynchronousQueue[Runnable],
    named("remx-call")
  )
  private val clock = new ScheduledThreadPoolExecutor(1, named("remx-timeout"))
  clock.setRemoveOnCancelPolicy(true)
  clock.setKeepAliveTime(IdleSeconds, SECONDS)
  clock.allowCoreThreadTimeOut(true)

  /** Starts `work` at once, whatever the other threads are doing. */
  def start(work: Runnable): Unit = pool.execute(work)

  /** `work` must be brief. */
  def at(deadline: Deadline)(work: Runnable): Future[_] =
    clock.schedule(work, deadline.nanosLeft, NANOSECONDS)

  def busy: Int = pool.getActiveCount

  /** Waits for the threads to end, but not for long: a user's callback may hold one for ever. */
  def close(): Unit = {
    pool.shutdown()
    clock.shutdownNow()
    val end = System.nanoTime + SECONDS.toNanos(ClosingSeconds)
    val others = started.synchronized(started.asScala.toVector).filter(_ ne Thread.currentThread)
    try others.foreach(NANOSECONDS.timedJoin(_, end - System.nanoTime))
    catch { case _: InterruptedException => Thread.currentThread.interrupt() }
  }

  private def named(name: String): ThreadFactory = { work =>
    val thread = new Thread(null, work, name, 0, false)
    thread.setDaemon(true)
    started.synchronized(started.add(thread))
    thread
  }
}

private object ModelThreads {
  private val IdleSeconds = 5L
  private val ClosingSeconds = 2L
}
