package org.apache.mxnet.spark

import java.util.concurrent.{Callable, Executors, Future}

import scala.collection.mutable

import org.apache.spark.TaskContext

/**
 * Maps `items` on other threads, ahead of the task that takes the results, and keeps their order.
 *
 * `read` gets a function to call with the bytes that it is about to hold. That call waits until they fit the
 * budget, unless the task needs this very result next. So the results that wait hold at most the budget and
 * one more item.
 */
private[spark] final class ReadAhead[A, B](items: Iterator[A], threads: Int, budget: Long, task: TaskContext)(
    read: (A, Long => Unit) => B
) extends Iterator[B] {
  private val pool = Executors.newFixedThreadPool(threads, Tasks.daemons("remx-reader"))
  private val pending = mutable.Queue.empty[Reading]
  private var started = 0L

  // Guarded by this object's lock.
  private var taken = 0L
  private var held = 0L

  task.addTaskCompletionListener[Unit](_ => pool.shutdownNow())

  def hasNext: Boolean = {
    // Twice the threads, so that one slow file does not leave the others idle.
    while (pending.size < 2 * threads && items.hasNext) {
      pending += new Reading(items.next(), started)
      started += 1
    }
    // A task that coalesces partitions goes on to others.
    if (pending.isEmpty) pool.shutdown()
    pending.nonEmpty
  }

  def next(): B = {
    if (!hasNext) throw new NoSuchElementException
    val reading = pending.dequeue()
    val result = Tasks.await(reading.result, task)
    synchronized {
      held -= reading.bytes
      taken += 1
      notifyAll()
    }
    result
  }

  private final class Reading(item: A, position: Long) extends Callable[B] {
    var bytes: Long = _
    val result: Future[B] = pool.submit(this)

    def call(): B = read(item, reserve)

    private def reserve(size: Long): Unit = ReadAhead.this.synchronized {
      while (position != taken && held + size > budget) ReadAhead.this.wait()
      held += size
      bytes += size
    }
  }
}
