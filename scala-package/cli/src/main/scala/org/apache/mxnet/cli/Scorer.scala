package org.apache.mxnet.cli

import scala.util.Try

import org.apache.mxnet.infer._

/** The classes that are wanted, if not all are, and how many of their answers. */
private[cli] final case class Selection(classIds: Option[Set[Int]], topK: Option[Int]) {
  def wants(classId: Int): Boolean = classIds.forall(_(classId))
}

/** An open model of any task. */
private[cli] final class Scorer private (
    model: AutoCloseable,
    answerEach: (Iterator[Photo], (Photo, Try[Answer]) => Unit) => Unit
) extends AutoCloseable {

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
      answerEach(photos.iterator.map(_.photo).takeWhile(_ => !streams.out.checkError), take)
    }
  }

  def close(): Unit = model.close()
}

private[cli] object Scorer {
  private val DefaultClasses = 5

  def detecting(source: ModelSource, options: ModelOptions, selection: Selection): Scorer = {
    val detector = Detector.open(source, unranked(options, selection))
    of[Detections](detector)(detector.detectEach(_)(_)) { all =>
      val kept = all.toVector.filter(one => selection.wants(one.classId))
      Answer.Objects(all.width, all.height, selection.topK.fold(kept)(kept.take(_)))
    }
  }

  def classifying(source: ModelSource, options: ModelOptions, selection: Selection): Scorer = {
    val classifier = PhotoClassifier.open(source, unranked(options, selection))
    of[Classifications](classifier)(classifier.classifyEach(_)(_)) { all =>
      val kept = all.toVector.filter(one => selection.wants(one.classId))
      Answer.Classes(kept.take(selection.topK.getOrElse(DefaultClasses)))
    }
  }

  def embedding(source: ModelSource, options: ModelOptions): Scorer = {
    val embedder = PhotoEmbedder.open(source, options)
    of[Array[Float]](embedder)(embedder.embedEach(_)(_))(values => Answer.Embedding(values.toSeq))
  }

  /** The best answers are chosen among the wanted classes, so the model must keep all. */
  private def unranked(options: ModelOptions, selection: Selection): ModelOptions =
    if (selection.classIds.isDefined) options.withTopK(Int.MaxValue) else options

  private def of[A](model: AutoCloseable)(each: (Iterator[Photo], (Photo, Try[A]) => Unit) => Unit)(
      convert: A => Answer
  ): Scorer =
    new Scorer(model, (photos, action) => each(photos, (photo, result) => action(photo, result.map(convert))))

  private[cli] def pace(done: Int, left: Int, seconds: Double): String = {
    val wait = math.round(left * seconds / done)
    val time =
      if (wait < 120) s"$wait s"
      else if (wait < 7200) s"${wait / 60} min"
      else s"${wait / 3600} h ${wait % 3600 / 60} min"
    s"${Table.decimal(done / seconds, 1)} a second, $time left"
  }
}
