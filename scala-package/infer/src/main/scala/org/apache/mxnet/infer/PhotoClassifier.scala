package org.apache.mxnet.infer

import java.awt.image.BufferedImage
import java.nio.file.Path

import scala.util.Try

import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.infer.vision.{ClassScores, PhotoModel, Ranking}

/**
 * Says what photos show.
 * {{{
 * val classifier = PhotoClassifier.openDefault()
 * println(classifier.classify(Path.of("cat.jpg")).head.label)
 * }}}
 * Threads, scopes and unreadable photos are handled as [[Detector]] handles them.
 */
final class PhotoClassifier private (model: PhotoModel[Classifications]) extends AutoCloseable {

  /** The likeliest classes of a photo, best first. */
  def classify(photo: Photo): Classifications = model.one(photo)

  /** The likeliest classes of a photo file, best first. */
  def classify(file: Path): Classifications = classify(Photo.file(file))

  /** The likeliest classes of the bytes of a photo file, best first. */
  def classify(encoded: Array[Byte]): Classifications = classify(Photo.encoded(encoded))

  /** The likeliest classes of an image, best first. */
  def classify(image: BufferedImage): Classifications = classify(Photo.image(image))

  /** The classes of each photo, in order. An unreadable photo gives a `Failure` and the others still run. */
  def classifyAll(photos: scala.collection.Iterable[Photo]): IndexedSeq[Try[Classifications]] =
    model.all(photos)

  /** The same for Java's collections. */
  def classifyAll(photos: java.lang.Iterable[Photo]): java.util.List[Try[Classifications]] =
    model.all(photos.asScala).asJava

  /** As `classifyAll`, for more photos than fit in memory: `action` gets each result on the calling thread. */
  def classifyEach(photos: Iterator[Photo])(action: (Photo, Try[Classifications]) => Unit): Unit =
    model.each(photos)(action)

  /** The native memory that one call takes, for the largest photo of usual proportions. */
  private[mxnet] def callBytes: Long = model.callBytes

  /** Frees the model once the calls under way have ended. Later calls throw `IllegalStateException`. */
  def close(): Unit = model.close()
}

object PhotoClassifier {
  private val DefaultTopK = 5

  /** `microsoft/resnet-50` (Apache-2.0), which knows ImageNet's 1,000 classes. The first use downloads its 102 MB. */
  def openDefault(): PhotoClassifier = openDefault(new ModelOptions())

  /** The default model with options. */
  def openDefault(options: ModelOptions): PhotoClassifier = open(ModelSource.defaultClassifier, options)

  /** The model at a location that [[ModelSource.at]] takes. */
  def open(location: String): PhotoClassifier = open(location, new ModelOptions())

  /** The same with options. */
  def open(prefix: String, options: ModelOptions): PhotoClassifier = open(ModelSource.at(prefix), options)

  /**
   * Opens a model that gives one score for each class. Unless `withSoftmax(false)` is given, the scores are
   * probabilities: a softmax is applied if the graph ends in logits. Failures are as for `Detector.open`.
   */
  def open(source: ModelSource, options: ModelOptions): PhotoClassifier =
    new PhotoClassifier(
      PhotoModel.open[Classifications](source, options, ModelOptions.Use.Classifying) { candidate =>
        val values = options.values
        val classScores =
          ClassScores.of(candidate.outputShapes, candidate.outputs.scores, values.softmax, candidate.name)
        val label = candidate.labeller(Some(classScores.classes))
        (outputs, _) => {
          val scores = candidate.refusingNaN(classScores.read(outputs))
          val passing = Vector.range(0, scores.length).filter(id => values.threshold.forall(scores(id) >= _))
          val best = Ranking.best(passing, values.topK.getOrElse(DefaultTopK))(scores(_).toDouble)
          new Classifications(best.map(id => Classification(label(id), id, scores(id))))
        }
      }
    )
}
