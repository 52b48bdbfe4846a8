package org.apache.mxnet.internal.memory

import java.util.concurrent.locks.ReentrantLock

/** Wakes the threads that wait for memory whenever some may have been freed. */
private[mxnet] object Progress {
  private val lock = new ReentrantLock
  private val reported = lock.newCondition()

  /** Written under the lock. Every native call reads it, so that the lock is left alone while nobody waits. */
  @volatile private var waiting = 0

  def report(): Unit = if (waiting > 0) {
    lock.lock()
    try reported.signalAll()
    finally lock.unlock()
  }

  /** Says whether the condition came true within `nanos`. It is checked after each report, and must take no lock. */
  def await(nanos: Long)(condition: => Boolean): Boolean = {
    lock.lockInterruptibly()
    waiting += 1
    try {
      var left = nanos
      while (!condition && left > 0) left = reported.awaitNanos(left)
      condition
    } finally {
      waiting -= 1
      lock.unlock()
    }
  }
}
