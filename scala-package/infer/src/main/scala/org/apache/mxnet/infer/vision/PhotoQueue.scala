package org.apache.mxnet.infer.vision

import java.util.concurrent.{CompletableFuture, CompletionException, Executors}

import scala.collection.mutable
import scala.util.{Failure, Success, Try}

import org.apache.mxnet.{ResourceScope, UnreadableImageException}
import org.apache.mxnet.infer.Photo

/**
 * Photos in groups of at most `groupSize`. While one group is used, the next is prepared on `threads` others.
 *
 * The iterator is only read on the calling thread.
 */
private[vision] final class PhotoQueue(
    photos: Iterator[Photo],
    preparer: PhotoPreparer,
    threads: Int,
    groupSize: () => Int
) extends AutoCloseable {
  private type Group = Vector[(Photo, CompletableFuture[Try[PreparedPhoto]])]

  private val groups = mutable.Queue.empty[Group]
  private val decoders = Executors.newFixedThreadPool(
    threads,
    { work =>
      val thread = new Thread(work, "remx-decoder")
      thread.setDaemon(true)
      thread
    }
  )

  def nonEmpty: Boolean = {
    while (groups.size < 2 && photos.hasNext) startGroup()
    groups.nonEmpty
  }

  /** `answer` gets the readable photos of the next group, whose tensors are freed after that. */
  def useNext[A](answer: Vector[PreparedPhoto] => Vector[A]): Vector[(Photo, Try[A])] = {
    val group = groups.dequeue()
    try {
      val prepared = group.map { case (photo, decoding) => photo -> PhotoQueue.await(decoding) }
      val answers = answer(prepared.flatMap(_._2.toOption)).iterator
      prepared.map { case (photo, outcome) => photo -> outcome.map(_ => answers.next()) }
    } finally free(group)
  }

  def close(): Unit = {
    decoders.shutdown()
    groups.foreach(free)
  }

  /** The group is queued as it grows, so that it is freed even if the iterator throws. */
  private def startGroup(): Unit = {
    val (at, size) = (groups.size, groupSize())
    groups += Vector.empty
    while (
      groups(at).size < size && groups(at).map(_._1.heldBytes).sum < PhotoQueue.GroupBytes && photos.hasNext
    ) {
      val photo = photos.next()
      require(photo != null, "a photo is null")
      val decoding = CompletableFuture.supplyAsync[Try[PreparedPhoto]](
        () => PhotoQueue.unlessUnreadable(ResourceScope.detached(preparer.prepare(photo))),
        decoders
      )
      groups(at) = groups(at) :+ (photo -> decoding)
    }
  }

  private def free(group: Group): Unit =
    group.foreach { case (_, decoding) => Try(decoding.join()).flatten.foreach(_.tensor.close()) }
}

private[vision] object PhotoQueue {

  /** A group ends early once its photos hold this much of the heap. */
  private val GroupBytes = math.min(128L << 20, Runtime.getRuntime.maxMemory / 16)

  /** Only a bad photo is a `Failure`: a fault of the engine would hit every other photo too. */
  def unlessUnreadable[A](work: => A): Try[A] =
    try Success(work)
    catch { case failure: UnreadableImageException => Failure(failure) }

  /** Not interruptible, since the tensor has to be received to be freed. */
  private def await[A](result: CompletableFuture[A]): A =
    try result.join()
    catch { case wrapper: CompletionException => throw wrapper.getCause }
}
