package org.apache.mxnet.infer.vision

import java.util.concurrent.{CancellationException, CompletableFuture, Executors}

import scala.collection.mutable
import scala.util.{Failure, Try}

import org.apache.mxnet.ResourceScope
import org.apache.mxnet.infer.Photo
import org.apache.mxnet.infer.calls.ModelCalls

/**
 * Photos in groups of at most `groupSize`. While one group is used, the next is prepared on `threads` others.
 *
 * Only `nonEmpty` reads the iterator.
 */
private[vision] final class PhotoQueue(
    photos: Iterator[Photo],
    preparer: PhotoPreparer,
    threads: Int,
    groupSize: () => Int
) extends AutoCloseable {
  private val groups = mutable.Queue.empty[Vector[Decoding]]
  private val decoders = Executors.newFixedThreadPool(
    threads,
    { work =>
      val thread = new Thread(work, "remx-decoder")
      thread.setDaemon(true)
      thread
    }
  )

  private final class Decoding(val photo: Photo) extends Runnable {
    val prepared: CompletableFuture[Try[PreparedPhoto]] = new CompletableFuture[Try[PreparedPhoto]]

    def run(): Unit = prepared.complete(ModelCalls.outcomeOf {
      if (decoders.isShutdown) throw new CancellationException
      ResourceScope.detached(preparer.prepare(photo))
    }): Unit

    /** Not interruptible, since the tensor has to be received to be freed. */
    def free(): Unit = prepared.join().foreach(_.tensor.close())
  }

  def nonEmpty: Boolean = {
    while (groups.size < 2 && photos.hasNext) {
      groups += PhotoQueue.take(photos, groupSize()).map(new Decoding(_))
      groups.last.foreach(decoders.execute)
    }
    groups.nonEmpty
  }

  def next: Vector[Photo] = groups.head.map(_.photo)

  /** `use` gets the next group, whose tensors are freed after that. An interrupt ends the wait for them. */
  def useNext[A](use: Vector[Try[PreparedPhoto]] => Vector[Try[A]]): Vector[Try[A]] =
    try {
      val answers = use(groups.head.map(_.prepared.get))
      groups.dequeue().foreach(_.free())
      answers
    } catch {
      case interruption: InterruptedException =>
        Thread.currentThread.interrupt()
        groups.head.map(_ => Failure[A](interruption))
    }

  /** The interrupt ends a decoder's wait for memory. */
  def close(): Unit = {
    decoders.shutdownNow().forEach(_.run())
    groups.foreach(_.foreach(_.free()))
  }
}

private[vision] object PhotoQueue {

  /** A group ends early once its photos hold this much of the heap. */
  private val GroupBytes = math.min(128L << 20, Runtime.getRuntime.maxMemory / 16)

  /** The next group, of at most `size` photos. */
  def take(photos: Iterator[Photo], size: Int): Vector[Photo] = {
    var group = Vector.empty[Photo]
    while (group.size < size && group.map(_.heldBytes).sum < GroupBytes && photos.hasNext) {
      group :+= photos.next()
      require(group.last != null, "a photo is null")
    }
    group
  }
}
