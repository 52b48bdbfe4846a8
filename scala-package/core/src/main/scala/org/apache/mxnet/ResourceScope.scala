package org.apache.mxnet

import java.util.LinkedHashSet
import java.util.function.Supplier

import scala.runtime.NonLocalReturnControl

import org.apache.mxnet.internal.memory.{Ledger, NativeResourceRef, Release, ResultWalk, ThreadState}

/**
 * Frees the arrays, symbols and executors that a block of code makes.
 *
 * A new scope is at once the innermost of the thread that made it, and every resource which that thread
 * makes joins it. Prefer `ResourceScope.using`, which keeps what the block returns:
 *
 * {{{
 * val total = ResourceScope.using() {
 *   val squares = x * x    // freed when the block ends
 *   NDArray.sum(squares)   // kept
 * }
 * }}}
 *
 * Try-with-resources and `scala.util.Using` cannot see the result, so there it needs `moveToOuterScope`:
 *
 * {{{
 * Using.resource(new ResourceScope) { _ => x * x }   // wrong: returns a freed array
 * }}}
 *
 * Every method may be called from any thread.
 */
class ResourceScope extends AutoCloseable {
  private val thread = ThreadState.current

  // Guarded by the ledger's lock.
  private[mxnet] val members: LinkedHashSet[NativeResourceRef] = new LinkedHashSet
  private var isClosed = false
  private var runningBlocks = 0

  Ledger.synchronized {
    if (thread.scopes.isEmpty) thread.isStartingRequest = true
    thread.scopes.add(this)
  }

  /**
   * Frees the members, the newest first. If freeing one throws, the others are still freed. Closing twice
   * does nothing, and scopes may be closed in any order.
   */
  override def close(): Unit = {
    val release = new Release("the close of its ResourceScope")
    val released = Ledger.synchronized {
      if (!isClosed) thread.scopes.remove(thread.scopes.lastIndexOf(this))
      isClosed = true
      val records = members.toArray(new Array[NativeResourceRef](members.size))
      records.foreach(Ledger.strike(_, release))
      records
    }
    var failure: Throwable = null
    var index = released.length
    while (index > 0) {
      index -= 1
      try Ledger.free(released(index))
      catch { case next: Throwable => failure = ResourceScope.combine(failure, next) }
    }
    if (failure != null) throw failure
  }

  /**
   * Makes this scope the resource's only owner.
   *
   * @throws IllegalStateException if the scope is closed or the resource has been freed
   */
  def add(resource: NativeResource): Unit = Ledger.synchronized {
    requireOpen()
    resource.requireAlive()
    Ledger.assign(resource.record, this)
  }

  /** Whether this scope owns the resource. */
  def contains(resource: NativeResource): Boolean = Ledger.synchronized(resource.record.scope eq this)

  /** Leaves the resource with no owner, if this scope owns it. The caller should then dispose it. */
  def remove(resource: NativeResource): Unit = Ledger.synchronized {
    if (contains(resource)) Ledger.assign(resource.record, null)
  }

  /** Hands the resource, if this scope owns it, to the scope around this one. With none, it has no owner. */
  def moveToOuterScope(resource: NativeResource): Unit = Ledger.synchronized {
    if (contains(resource))
      Ledger.assign(resource.record, thread.scopeAt(thread.scopes.lastIndexOf(this) - 1))
  }

  private[mxnet] def isEmpty: Boolean = members.isEmpty

  private def requireOpen(): Unit =
    if (isClosed) throw new IllegalStateException("the ResourceScope is closed")

  private def run[A](body: => A): A = {
    Ledger.synchronized {
      requireOpen()
      runningBlocks += 1
    }
    val result =
      try body
      catch {
        case exit: NonLocalReturnControl[_] =>
          leave(exit.value)
          throw exit
        case failure: Throwable => throw withCleanup(failure)(leave(()))
      }
    leave(result)
    result
  }

  /** Only the last of several blocks that use this scope closes it. */
  private def leave(result: Any): Unit = {
    val isLast = Ledger.synchronized {
      runningBlocks -= 1
      runningBlocks == 0
    }
    if (isLast) {
      try ResultWalk.keep(result, this)
      catch { case failure: Throwable => throw withCleanup(failure)(close()) }
      close()
    }
  }

  private def withCleanup(failure: Throwable)(cleanup: => Unit): Throwable =
    try {
      cleanup
      failure
    } catch { case next: Throwable => ResourceScope.combine(failure, next) }
}

/** Inherited, so that `using(null)` in Scala still means the other `using`. */
private[mxnet] sealed abstract class ResourceScopeForJava {

  /** Runs `body` in a new scope, and keeps what it returns: `ResourceScope.using(() -> x.add(y))`. */
  def using[A](body: Supplier[A]): A = ResourceScope.using(new ResourceScope)(body.get)
}

/** Runs blocks in scopes. */
object ResourceScope extends ResourceScopeForJava {

  /** How many elements of a stream, lazy list or view `using` evaluates, beyond one for each member. */
  val LazyElementLimit: Int = 10000

  /**
   * Runs `body`, then closes the scope. The members that the result holds move to the scope around it, or to
   * none. They are found at any depth of Scala and `java.util` collections and maps, arrays, tuples, case
   * classes, records, `Option`, `Either`, `Try`, `Optional`, completed futures and [[ResourceHolder]]s.
   * Closures, iterators and other classes are opaque: what only they hold is freed.
   *
   * @param scope an open scope, or null for a new one
   * @throws IllegalStateException if `scope` is closed
   */
  def using[A](scope: ResourceScope = null)(body: => A): A =
    (if (scope == null) new ResourceScope else scope).run(body)

  /** Runs `body` so that what it makes belongs to none of the caller's scopes or collectors. */
  private[mxnet] def detached[A](body: => A): A = {
    val thread = ThreadState.current
    val collected = thread.collected
    Ledger.synchronized(thread.scopes.add(null))
    thread.collected = None
    thread.detachedDepth += 1
    try body
    finally {
      thread.detachedDepth -= 1
      thread.collected = collected
      Ledger.synchronized(thread.scopes.remove(thread.scopes.lastIndexOf(null)))
    }
  }

  private def combine(first: Throwable, next: Throwable): Throwable =
    if (first == null || (first eq next)) next
    else {
      first.addSuppressed(next)
      first
    }
}
