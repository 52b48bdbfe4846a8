package org.apache.mxnet.internal.memory

import java.util.concurrent.TimeUnit.{MILLISECONDS, SECONDS}
import java.util.concurrent.locks.ReentrantLock

import scala.annotation.tailrec

import org.apache.mxnet.internal.jni.EngineNatives
import org.apache.mxnet.internal.settings.Settings

/**
 * Holds new requests back while the running ones use much of the memory. A request is a thread's outermost scope.
 * Without this, a crowd would fill the cap with its inputs, and none of it could compute a result.
 */
private[mxnet] object Admission {

  /** Running requests may use one part in this many of the room, so each can still grow that many times. */
  private val Parts = 4

  /** Memory that has let nobody in for this long is not about to be freed. */
  private val Patience = SECONDS.toNanos(2)

  /** Requests that have all stood still for this long may be waiting for the very thread that is held back. */
  private val Standstill = MILLISECONDS.toNanos(20)

  /** A thread that is runnable may only be short of a core, so it gets this many times as long. */
  private val RunnableGrace = 10

  /** How long the request that was let in last may take to allocate. */
  private val HeadStart = MILLISECONDS.toNanos(1)

  private val turn = new ReentrantLock(true)

  /** The bytes that outlive requests, such as models'. */
  @volatile private var settled = 0L

  /** How often requests that stood still were passed over since memory was last freed. Each time is slower. */
  @volatile private var overtakings = 0

  def await(thread: ThreadState): Unit = if (isCrowded) {
    thread.isQueueing = true
    try {
      if (ThreadState.holders.nonEmpty || turn.isLocked) queue() else settle()
    } catch { case _: InterruptedException => Thread.currentThread.interrupt() }
    finally thread.isQueueing = false
  }

  private def queue(): Unit = {
    turn.lockInterruptibly()
    try {
      val start = System.nanoTime
      if (Progress.await(HeadStart)(isCrowded)) awaitRoom(start + Patience, stillSince = start)
    } finally turn.unlock()
  }

  @tailrec private def awaitRoom(deadline: Long, stillSince: Long): Unit = {
    val holders = ThreadState.holders
    val calls = holders.map(_.finishedCalls)
    if (holders.isEmpty) settle()
    else if (!Progress.await(Standstill)(!isCrowded)) {
      val now = System.nanoTime
      val isStill = holders.forall(_.callDepth == 0) && holders.map(_.finishedCalls) == calls
      val grace = if (holders.exists(_.isRunnable)) RunnableGrace else 1
      if (now - deadline >= 0 || isStill && now - stillSince >= (Standstill << 2 * overtakings) * grace) {
        overtakings = math.min(overtakings + 1, 4)
        settle()
      } else awaitRoom(deadline, if (isStill) stillSince else now)
    }
  }

  private def settle(): Unit = settled = EngineNatives.liveHostBytes()

  private def isCrowded: Boolean = {
    val live = EngineNatives.liveHostBytes()
    if (live < settled) {
      settled = live
      overtakings = 0
    }
    live - settled > (Settings.maxBytes - settled) / Parts
  }
}
