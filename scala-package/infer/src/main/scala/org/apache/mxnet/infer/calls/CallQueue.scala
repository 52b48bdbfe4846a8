package org.apache.mxnet.infer.calls

import java.util.concurrent.{CancellationException, CompletableFuture, Future}
import java.util.concurrent.TimeUnit.NANOSECONDS

import scala.collection.mutable
import scala.util.{Failure, Try}

/**
 * @param waiting how many calls may wait for a worker
 * @param batch   how many calls a worker takes at once
 * @param delayNanos how long after it was made a call may wait for others to join it
 */
private[infer] final case class QueueLimits(waiting: Int, workers: Int, batch: Int, delayNanos: Long)

/**
 * Asynchronous calls, in order of arrival.
 *
 * A future is completed on a spare thread, never on a worker or under the lock, since that runs its user's callbacks.
 *
 * @param answer gives an outcome for each request of a batch. It is interrupted once nobody waits for any of them
 */
private[infer] final class CallQueue[R, A](calls: ModelCalls, limits: QueueLimits)(
    answer: Vector[R] => Vector[Try[A]]
) {
  import calls.{monitor, threads}

  // All that changes is guarded by this queue's lock.
  private val waiting = mutable.LinkedHashSet.empty[Call]
  private val batches = mutable.Set.empty[Batch]
  private var isClosed = false

  private final class Call(val request: R) {
    val arrival: Long = System.nanoTime
    val future: CompletableFuture[A] = new CompletableFuture[A]
    val span: monitor.Span = monitor.begin()
    var alarm: Option[Future[_]] = None
    var isSettled: Boolean = false
  }

  /** What one worker has taken. A call leaves `members` when it is settled. */
  private final class Batch(first: Vector[Call]) {
    val members: mutable.LinkedHashSet[Call] = mutable.LinkedHashSet(first: _*)
    val switch: StopSwitch = new StopSwitch
    var hasStarted: Boolean = false

    def hasRoom: Boolean = !hasStarted && members.nonEmpty && members.size < limits.batch
  }

  def submit(request: R, deadline: Option[Deadline]): CompletableFuture[A] = synchronized {
    if (isClosed) throw closed
    if (threads.busy >= limits.workers + CallQueue.MaxCallbacks)
      throw monitor.refusal(s"the callbacks of ${CallQueue.MaxCallbacks} earlier calls have not returned")
    // A future's own callbacks may run before the one that withdraws it.
    if (waiting.size >= limits.waiting) waiting.filter(_.future.isDone).foreach(withdraw)
    val forming = batches.find(_.hasRoom)
    val hasWorker = batches.size < limits.workers
    if (forming.isEmpty && !hasWorker && waiting.size >= limits.waiting)
      throw monitor.refusal(s"its queue of ${limits.waiting} calls is full")

    val call = new Call(request)
    forming match {
      case Some(batch) => batch.members += call
      case None if hasWorker => start(Vector(call))
      case None => waiting += call
    }
    changed()
    call.alarm = deadline.map(end => threads.at(end)(() => settle(call, Failure(end.missed(calls.name)))))
    call.future.whenComplete((_: A, _: Throwable) => withdraw(call))
    call.future
  }

  /** Fails every pending call, and stops the workers at their next step. */
  def close(): Unit = synchronized {
    isClosed = true
    (waiting.toVector ++ batches.toVector.flatMap(_.members)).foreach(settle(_, Failure(closed)))
  }

  private def start(first: Vector[Call]): Unit = {
    val batch = new Batch(first)
    ModelCalls.outcomeOf(threads.start(() => work(batch))) match {
      case Failure(failure) => first.foreach(settle(_, Failure(failure)))
      case _ => batches += batch
    }
  }

  private def work(batch: Batch): Unit = {
    var members = Vector.empty[Call]
    val outcomes = ModelCalls.outcomeOf {
      members = gathered(batch)
      batch.switch.during(answer(members.map(_.request)))
    }
    synchronized {
      batches -= batch
      outcomes.fold(
        failure => batch.members.toVector.foreach(settle(_, Failure(failure))),
        members.zip(_).foreach { case (call, outcome) => settle(call, outcome) }
      )
      while (waiting.nonEmpty && batches.size < limits.workers) {
        val next = waiting.iterator.take(limits.batch).toVector
        waiting --= next
        start(next)
      }
      changed()
    }
  }

  private def gathered(batch: Batch): Vector[Call] = synchronized {
    def nanosLeft = limits.delayNanos - (System.nanoTime - batch.members.head.arrival)
    while (batch.hasRoom && nanosLeft > 0) NANOSECONDS.timedWait(this, nanosLeft)
    batch.hasStarted = true
    batch.members.toVector
  }

  /** For a future that its user has cancelled or completed. */
  private def withdraw(call: Call): Unit = settle(call, Failure(new CancellationException))

  private def settle(call: Call, result: => Try[A]): Unit = synchronized {
    if (!call.isSettled) {
      val outcome = result
      call.isSettled = true
      call.alarm.foreach(_.cancel(false))
      waiting -= call
      for (batch <- batches if batch.members.remove(call) && batch.members.isEmpty) batch.switch.stop()
      changed()
      call.span.end(outcome)
      val complete: Runnable =
        () => outcome.fold(call.future.completeExceptionally, call.future.complete): Unit
      // Where the system has no thread left, a late callback is better than a future that never ends.
      if (!call.future.isDone && ModelCalls.outcomeOf(threads.start(complete)).isFailure) complete.run()
    }
  }

  private def changed(): Unit = {
    monitor.queued = waiting.size
    notifyAll()
  }

  private def closed = new IllegalStateException(s"the model ${calls.name} is closed")
}

private object CallQueue {

  /** Each callback that blocks holds a thread, so these are limited too. */
  private val MaxCallbacks = 512
}
