package org.apache.mxnet.infer.vision

import java.util.{Optional, Spliterator, Spliterators}
import java.util.function.Consumer
import java.util.stream.{Stream, StreamSupport}

import scala.util.{Failure, Success, Try}

import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.UnreadableImageException
import org.apache.mxnet.infer.{Photo, PhotoResult}

/** One call on many photos, in the collections of either language. */
private[infer] final class PhotoSeries[A](run: (Iterator[Photo], (Photo, Try[A]) => Unit) => Unit) {
  def each(photos: Iterator[Photo])(action: (Photo, Try[A]) => Unit): Unit = run(photos, action)

  def all(photos: scala.collection.Iterable[Photo]): IndexedSeq[Try[A]] = {
    val answers = Vector.newBuilder[Try[A]]
    run(photos.iterator, (_, answer) => answers += answer)
    answers.result()
  }

  def list(photos: java.lang.Iterable[Photo]): java.util.List[PhotoResult[A]] = {
    val results = new java.util.ArrayList[PhotoResult[A]]
    consume(photos.iterator, results.add(_): Unit)
    results
  }

  def consume(photos: java.util.Iterator[Photo], action: Consumer[_ >: PhotoResult[A]]): Unit =
    run(photos.asScala, (photo, answer) => action.accept(result(photo, answer)))

  /** Answers a group at a time, so that a stream which is dropped half-way holds no thread and no native memory. */
  def stream(photos: Stream[Photo]): Stream[PhotoResult[A]] = {
    val source = photos.iterator.asScala
    val results = Iterator.continually(source).takeWhile(_.hasNext).flatMap { _ =>
      val group = PhotoQueue.take(source, PhotoSeries.StreamGroup)
      val answered = Vector.newBuilder[PhotoResult[A]]
      val ending = Try(run(group.iterator, answered += result(_, _)))
      answered.result().iterator ++ ending.map(_ => Iterator.empty).get
    }
    val ordered = Spliterators.spliteratorUnknownSize[PhotoResult[A]](results.asJava, Spliterator.ORDERED)
    StreamSupport.stream(ordered, false).onClose(() => photos.close())
  }

  private def result(photo: Photo, answer: Try[A]): PhotoResult[A] = answer match {
    case Success(value) =>
      new PhotoResult(photo, Optional.of(value), Optional.empty[UnreadableImageException])
    case Failure(unreadable: UnreadableImageException) =>
      new PhotoResult(photo, Optional.empty[A], Optional.of(unreadable))
    case Failure(fault) => throw fault
  }
}

private object PhotoSeries {
  private val StreamGroup = 32
}
