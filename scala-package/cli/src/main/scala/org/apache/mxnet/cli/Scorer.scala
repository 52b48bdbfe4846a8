package org.apache.mxnet.cli

import java.time.Duration

import scala.util.Try

import org.apache.mxnet.infer._
import org.apache.mxnet.internal.{closing, closingOnFailure}

/** The classes that are wanted, if not all are, and how many of their answers. */
private[cli] final case class Selection(classIds: Option[Set[Int]], topK: Option[Int]) {
  def wants(classId: Int): Boolean = classIds.forall(_(classId))
}

/** An open model of any task. */
private[cli] final class Scorer private (
    model: VisionModel,
    flags: LabelFlags,
    answerEach: (Iterator[Photo], CallOptions, (Photo, Try[Answer]) => Unit) => Unit
) extends AutoCloseable {
  val classes: ModelClasses = new ModelClasses(model.classNames)
  val selection: Selection = flags.selection(classes)

  private val options =
    selection.classIds.foldLeft(new CallOptions())((all, ids) => all.withClassIds(ids.toList: _*))
  model.requireApplicable(options)

  /**
   * Answers the `photos` in order, with a progress bar, and prints the problems that `use` returns.
   *
   * @param doneBefore how many photos an earlier run has answered
   */
  def run(photos: Vector[FoundPhoto], doneBefore: Int, streams: Streams)(
      use: (FoundPhoto, Answer) => Option[String]
  ): Unit = {
    val (total, start) = (photos.size.toLong + doneBefore, System.nanoTime)
    var done = 0
    // The bar's line ends in its total, so the pace follows that.
    def describe(count: Long): String =
      if (count < total) count.toString
      else s"$total, ${Scorer.pace(done, photos.size - done, (System.nanoTime - start) / 1e9)}"
    closing(new ProgressBar("Photos", total, describe, streams.err)) { bar =>
      def take(photo: Photo, result: Try[Answer]): Unit = {
        val answer = result.fold[Answer](reason => Answer.Failed(reason.getMessage), _.printable(photo.name))
        bar.erase()
        use(photos(done), answer).foreach(problem => streams.err.println(s"error: $problem"))
        done += 1
        if (done < photos.size) bar.update(done.toLong + doneBefore)
      }
      // A reader that has gone, as `head` does, needs no more.
      answerEach(photos.iterator.map(_.photo).takeWhile(_ => !streams.out.checkError), options, take)
    }
  }

  def close(): Unit = model.close()
}

private[cli] object Scorer {
  def detecting(source: ModelSource, options: ModelOptions, flags: LabelFlags): Scorer = {
    val detector = Detector.open(source, repeatable(options))
    of[Detections](detector, flags)(detector.detectEach(_, _)(_)) { found =>
      Answer.Objects(found.width, found.height, found.toVector)
    }
  }

  def classifying(source: ModelSource, options: ModelOptions, flags: LabelFlags): Scorer = {
    val classifier = PhotoClassifier.open(source, repeatable(options))
    of[Classifications](classifier, flags)(classifier.classifyEach(_, _)(_))(found =>
      Answer.Classes(found.toVector)
    )
  }

  def embedding(source: ModelSource, options: ModelOptions, flags: LabelFlags): Scorer = {
    val embedder = PhotoEmbedder.open(source, repeatable(options))
    of[Array[Float]](embedder, flags)(embedder.embedEach(_, _)(_))(values => Answer.Embedding(values.toSeq))
  }

  /** Batches round differently and a resumed run would cut them elsewhere, so the CPU forgoes their small gain. */
  private def repeatable(options: ModelOptions): ModelOptions =
    if (options.usesGpu) options else options.withBatching(1, Duration.ZERO)

  private def of[A](model: VisionModel, flags: LabelFlags)(
      each: (Iterator[Photo], CallOptions, (Photo, Try[A]) => Unit) => Unit
  )(convert: A => Answer): Scorer = closingOnFailure(model) { _ =>
    new Scorer(
      model,
      flags,
      (photos, options, action) =>
        each(photos, options, (photo, result) => action(photo, result.map(convert)))
    )
  }

  private[cli] def pace(done: Int, left: Int, seconds: Double): String = {
    val wait = math.round(left * seconds / done)
    val time =
      if (wait < 120) s"$wait s"
      else if (wait < 7200) s"${wait / 60} min"
      else s"${wait / 3600} h ${wait % 3600 / 60} min"
    s"${Table.decimal(done / seconds, 1)} a second, $time left"
  }
}
