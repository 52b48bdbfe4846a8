package org.apache.mxnet.internal.memory

import java.util.concurrent.TimeUnit.{MILLISECONDS, SECONDS}
import java.util.concurrent.atomic.AtomicLong
import java.util.concurrent.locks.ReentrantLock

import scala.annotation.tailrec

import org.apache.mxnet.internal.jni.{EngineNatives, NativeMemoryExhausted}

/**
 * Where calls wait that found the cap reached. They try again one at a time, in order of arrival, so they
 * never take memory from each other. One that fails goes to the back, since those behind it may need less.
 * When all have failed, the last one waits until memory is freed or another call arrives.
 */
private[mxnet] object MemoryQueue {

  /** Only a collection finds what has become unreachable, so no wait is longer than this. */
  private val CollectionInterval = MILLISECONDS.toNanos(500)

  /** How long a call waits when nobody is at work who might free memory. */
  private val IdlePatience = SECONDS.toNanos(1)

  /** How long it waits while others are at work but no waiting call gets through. */
  private val BusyPatience = SECONDS.toNanos(60)

  private val turn = new ReentrantLock(true)
  private val arrivals = new AtomicLong

  // Guarded by `turn`.
  private var lastSuccess = System.nanoTime
  private var lastActivity = lastSuccess
  private var lastCollection = lastSuccess
  private var lastLiveBytes = 0L
  private var round = Option.empty[Round]

  /** The attempts since the last wait or success. */
  private final class Round {
    private val arrivalsBefore = arrivals.get
    private var mostLiveBytes = EngineNatives.liveBytes()
    var failures: Int = 0

    def addFailure(): Unit = {
      failures += 1
      mostLiveBytes = math.max(mostLiveBytes, EngineNatives.liveBytes())
    }

    def isOutdated: Boolean = EngineNatives.liveBytes() < mostLiveBytes || arrivals.get != arrivalsBefore
  }

  def retry[T](thread: ThreadState, shortage: NativeMemoryExhausted)(call: () => T): T = {
    val arrival = System.nanoTime
    arrivals.incrementAndGet()
    Progress.report()

    @tailrec def queue(mustCollect: Boolean): T = {
      thread.isQueueing = true
      turn.lockInterruptibly()
      val result =
        try takeTurn(arrival, mustCollect, call)
        finally {
          thread.isQueueing = false
          turn.unlock()
        }
      if (result.isDefined) result.get else queue(mustCollect = false)
    }

    try queue(mustCollect = !turn.isLocked)
    catch {
      case interruption: InterruptedException =>
        Thread.currentThread.interrupt()
        shortage.addSuppressed(interruption)
        throw shortage
    } finally thread.isQueueing = false
  }

  private def takeTurn[T](arrival: Long, mustCollect: Boolean, call: () => T): Option[T] = {
    if (mustCollect || System.nanoTime - lastCollection >= CollectionInterval) {
      Reclaimer.collect()
      lastCollection = System.nanoTime
    }
    val current = round.getOrElse(new Round)
    round = None
    try {
      val result = call()
      lastSuccess = System.nanoTime
      lastActivity = lastSuccess
      Some(result)
    } catch {
      case _: NativeMemoryExhausted if isWorthWaiting(arrival) =>
        current.addFailure()
        if (current.failures <= turn.getQueueLength) round = Some(current)
        else Progress.await(CollectionInterval)(current.isOutdated)
        None
    }
  }

  private def isWorthWaiting(arrival: Long): Boolean = {
    val now = System.nanoTime
    val liveBytes = EngineNatives.liveBytes()
    if (liveBytes != lastLiveBytes || ThreadState.holders.nonEmpty) lastActivity = now
    lastLiveBytes = liveBytes
    def waitedSince(event: Long) = math.min(now - event, now - arrival)
    waitedSince(lastActivity) < IdlePatience && waitedSince(lastSuccess) < BusyPatience
  }
}
