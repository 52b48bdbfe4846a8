package org.apache.mxnet.internal.jni

import java.lang.ref.Reference

import org.apache.mxnet.internal.memory.{Admission, MemoryQueue, Progress, ThreadState}

/** The one way into the engine. */
private[mxnet] object Native {

  /**
   * Runs a block that calls native methods. Whatever the block captures stays reachable until it ends, so
   * the collector cannot free it in mid-call.
   *
   * The block may run again, so it must read its handles itself and have no effect before it can fail. When
   * memory is short, only the outermost block queues: wrap all the steps of a request in one call, and the
   * request gives back what it holds before it waits.
   */
  def call[T](block: => T): T = {
    NativeLibrary.ensureLoaded()
    val thread = ThreadState.current
    if (thread.isStartingRequest) {
      thread.isStartingRequest = false
      if (thread.callDepth == 0) Admission.await(thread)
    }
    thread.callDepth += 1
    try attempt(() => block)
    catch {
      case shortage: NativeMemoryExhausted if thread.callDepth == 1 =>
        MemoryQueue.retry(thread, shortage)(() => attempt(() => block))
    } finally {
      thread.callDepth -= 1
      thread.finishedCalls += 1
      Progress.report()
    }
  }

  private def attempt[T](block: () => T): T =
    try block()
    catch {
      // This time the resource itself throws, and says what it was and who freed it.
      case _: StaleHandleException => block()
    } finally Reference.reachabilityFence(block)
}
