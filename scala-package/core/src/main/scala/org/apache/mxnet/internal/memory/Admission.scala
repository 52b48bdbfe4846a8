package org.apache.mxnet.internal.memory

import java.util.concurrent.TimeUnit.SECONDS
import java.util.concurrent.locks.ReentrantLock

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

  private val turn = new ReentrantLock(true)

  /** The bytes that outlive requests, such as models'. */
  @volatile private var settled = 0L

  def await(thread: ThreadState): Unit = if (isCrowded) {
    thread.isQueueing = true
    try {
      if (ThreadState.anyMayFreeMemory || turn.isLocked) queue() else settle()
    } catch { case _: InterruptedException => Thread.currentThread.interrupt() }
    finally thread.isQueueing = false
  }

  private def queue(): Unit = {
    turn.lockInterruptibly()
    try {
      val start = System.nanoTime
      // The first pause lets the request before this one allocate.
      Thread.sleep(1)
      while (isCrowded) {
        if (System.nanoTime - start < Patience && ThreadState.anyMayFreeMemory) Thread.sleep(1) else settle()
      }
    } finally turn.unlock()
  }

  private def settle(): Unit = settled = EngineNatives.liveHostBytes()

  private def isCrowded: Boolean = {
    val live = EngineNatives.liveHostBytes()
    if (live < settled) settled = live
    live - settled > (Settings.maxBytes - settled) / Parts
  }
}
