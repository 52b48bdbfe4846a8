package org.apache.mxnet.internal.memory

import java.lang.ref.WeakReference
import java.util.{ArrayList, WeakHashMap}

import scala.collection.mutable

import org.apache.mxnet.{NDArray, ResourceScope}
import org.apache.mxnet.Compat.Converters._

/** What one thread is doing with native memory. */
private[mxnet] final class ThreadState private (thread: WeakReference[Thread]) {

  /** The open scopes, outermost first. Null marks a detached block. Guarded by the [[Ledger]]'s lock. */
  val scopes: ArrayList[ResourceScope] = new ArrayList

  /** Whether the outermost scope has yet to make its first native call. */
  var isStartingRequest: Boolean = false

  var detachedDepth: Int = 0

  /** Where the innermost `NDArrayCollector.withScope` gathers arrays. */
  var collected: Option[mutable.Map[NativeResourceRef, NDArray]] = None

  /** Other threads only sample these, again and again, so a stale value does no harm. */
  var callDepth: Int = 0
  var finishedCalls: Int = 0
  var isQueueing: Boolean = false

  def scopeAt(index: Int): ResourceScope = if (index < 0) null else scopes.get(index)

  def isRunnable: Boolean = Option(thread.get).exists(_.getState == Thread.State.RUNNABLE)

  private def mayFreeMemory: Boolean =
    !isQueueing && (callDepth > 0 || Ledger.synchronized(scopes.asScala.exists(s => s != null && !s.isEmpty)))
}

private[mxnet] object ThreadState {
  private val all = new WeakHashMap[Thread, ThreadState]

  private val local = ThreadLocal.withInitial[ThreadState] { () =>
    val state = new ThreadState(new WeakReference(Thread.currentThread))
    all.synchronized(all.put(Thread.currentThread, state))
    state
  }

  def current: ThreadState = local.get

  /** The threads that hold memory which they will free when their call or their scope ends. */
  def holders: Vector[ThreadState] =
    all.synchronized(all.asScala.toVector).collect {
      case (thread, state) if thread != null && thread.isAlive && state.mayFreeMemory => state
    }
}
