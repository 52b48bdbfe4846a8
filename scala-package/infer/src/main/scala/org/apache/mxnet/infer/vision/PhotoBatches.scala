package org.apache.mxnet.infer.vision

import java.util.concurrent.atomic.AtomicInteger

import scala.util.Try

import org.slf4j.LoggerFactory

import org.apache.mxnet.{MXNetError, NDArray}
import org.apache.mxnet.infer.withTemporaries
import org.apache.mxnet.infer.loading.NativeModel
import org.apache.mxnet.internal.jni.NativeMemoryExhausted

/**
 * Runs photos of one input size together, as far as the model and the memory allow.
 *
 * Shapes cannot show that a model keeps its photos apart: it may normalise over the batch, or have been traced for
 * the first photos only. So a size of batch is used only once a trial has shown that.
 *
 * @param largest a power of two
 * @param count is told how many photos each batch has answered
 */
private[vision] final class PhotoBatches(model: NativeModel, largest: Int, count: Int => Unit) {
  import PhotoBatches._

  private val allowed = new AtomicInteger(if (PhotoInputs.takesNoBatch(model)) 1 else largest)
  private val proven = new AtomicInteger(1)

  /** How many photos a batch holds at most. It only ever falls. */
  def limit: Int = allowed.get

  /** The outputs for one photo, on the host and in the caller's scope. */
  def alone(photo: NDArray): Outputs = model.run(PhotoInputs.arrays(model, photo))

  /** An outcome for each photo, which the fault of another leaves alone. */
  def run[A](photos: Vector[Ready[A]]): Vector[Try[A]] =
    groups(photos).flatMap { batch =>
      def oneByOne = batch.map { case (photo, interpret) =>
        Try(withTemporaries(interpret(alone(photo.tensor), photo)))
      }
      def inOneRun = together(batch.map(_._1.tensor)).map { all =>
        count(batch.size)
        all.zip(batch).map { case (outputs, (photo, interpret)) => Try(interpret(outputs, photo)) }
      }
      if (batch.size == 1) oneByOne
      else halvingOnShortage(batch.size)(withTemporaries(inOneRun).getOrElse(oneByOne))(run(batch))
    }

  /** Holds the trial of the largest batch now. */
  def prove(photo: NDArray): Unit = {
    val size = limit
    if (size > 1)
      halvingOnShortage(size)(withTemporaries(together(Vector.fill(size)(photo))): Unit)(prove(photo))
  }

  /** A GPU pads a batch to a power of two. On the CPU that would cost more than the batch saves. */
  private def groups[A](photos: Vector[A]): Vector[Vector[A]] =
    photos.grouped(limit).toVector.flatMap { batch =>
      val (first, rest) = batch.splitAt(Integer.highestOneBit(batch.size))
      if (model.context.gpuIndex >= 0) Vector(batch) else first +: groups(rest)
    }

  private def halvingOnShortage[A](photos: Int)(attempt: => A)(again: => A): A =
    try attempt
    catch {
      case shortage: NativeMemoryExhausted if !Thread.currentThread.isInterrupted =>
        lowerTo(padded(photos) / 2, shortage)
        again
    }

  /** The outputs for each photo, if a batch can give them. A fault that is not the batch's comes back without it. */
  private def together(photos: Vector[NDArray]): Option[Vector[Outputs]] =
    try {
      val size = padded(photos.size)
      if (size > proven.get && keepsApart(photos.head, photos.last, size))
        proven.accumulateAndGet(size, math.max(_, _))
      if (size > proven.get) None else Some(split(photos.padTo(size, photos.last)).take(photos.size))
    } catch {
      case shortage: NativeMemoryExhausted => throw shortage
      case failure: MXNetError if !Thread.currentThread.isInterrupted =>
        lowerTo(1, failure)
        None
    }

  private def lowerTo(size: Int, cause: MXNetError): Unit =
    if (allowed.getAndAccumulate(size, math.min(_, _)) > size)
      log.info(s"The model ${model.name} takes photos $size at a time: ${cause.getMessage}")

  private def split(photos: Vector[NDArray]): Vector[Outputs] = {
    val outputs = model.run(PhotoInputs.arrays(model, NDArray.concatenate(photos)))
    for (output <- outputs if !output.shape.toVector.headOption.contains(photos.size))
      throw new MXNetError(s"its output of ${output.shape} is not one for each of ${photos.size} photos")
    Vector.tabulate(photos.size)(at => outputs.map(_.slice(at, at + 1)))
  }

  /**
   * In a batch of two photos in turn, each must give what it gives at the head of a batch of its own copies. All
   * have the same plan, so they round alike in any precision. It throws if the model fails the trial, and is false
   * if there is no second photo with other outputs.
   */
  private def keepsApart(photo: NDArray, another: NDArray, size: Int): Boolean = {
    def amongCopies(one: NDArray) = split(Vector.fill(size)(one)).head
    val first = amongCopies(photo)
    val single = model.outputShapes(PhotoInputs.shapes(model, photo.shape))
    if (single != first.map(_.shape))
      throw new MXNetError(s"its outputs for one photo, ${single.mkString(", ")}, are no rows of a batch's")
    Seq(another, photo * 0f).exists { other =>
      val second = amongCopies(other)
      val contrasts = first.indices.map(at => distance(first(at), second(at)))
      contrasts.exists(_ > 0) && {
        val mixed = split(Vector.tabulate(size)(row => if (row % 2 == 0) photo else other))
        for (row <- mixed.indices; at <- first.indices) {
          val change = distance(mixed(row)(at), if (row % 2 == 0) first(at) else second(at))
          if (!(change <= Rounding * contrasts(at)))
            throw new MXNetError(s"its output ${model.outputNames(at)} depends on the rest of a batch")
        }
        true
      }
    }
  }
}

private[vision] object PhotoBatches {
  type Ready[A] = (PreparedPhoto, PhotoModel.Interpreter[A])
  type Outputs = IndexedSeq[NDArray]

  private val log = LoggerFactory.getLogger(classOf[PhotoBatches])

  /** The share of the difference between two photos' outputs that a place in the batch may make. */
  private val Rounding = 0.01

  /** Each size of batch has a plan of its own, so there are few. */
  private def padded(photos: Int): Int = Integer.highestOneBit(2 * photos - 1)

  /** Euclidean. Equal infinities, and NaNs in one place, add nothing. */
  private def distance(first: NDArray, second: NDArray): Double = {
    val (a, b) = (first.toArray, second.toArray)
    val unequal = a.indices.iterator.filter(at => java.lang.Float.compare(a(at), b(at)) != 0)
    math.sqrt(unequal.map(at => math.pow(a(at).toDouble - b(at), 2)).sum)
  }
}
