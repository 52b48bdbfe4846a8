package org.apache.mxnet.infer

import java.awt.image.BufferedImage
import java.nio.file.Path

import scala.util.Try

import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.infer.vision.{PhotoModel, Ranking, Size}

/**
 * Says what photos show.
 * {{{
 * val options = new ModelOptions().withMean(123.68, 116.78, 103.94).withStd(58.4, 57.12, 57.38).withSoftmax(true)
 * val classifier = PhotoClassifier.open("models/resnet18_v1", options)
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

  /** Frees the model once the calls under way have ended. Later calls throw `IllegalStateException`. */
  def close(): Unit = model.close()
}

object PhotoClassifier {
  private[mxnet] val DefaultSize: Size = Size(224, 224)
  private val DefaultTopK = 5

  /** The checkpoint `PREFIX-symbol.json` and `PREFIX-0000.params`. */
  def open(prefix: String, options: ModelOptions): PhotoClassifier = open(ModelSource.prefix(prefix), options)

  /** Opens a model whose first output holds one score for each class. */
  def open(source: ModelSource, options: ModelOptions): PhotoClassifier =
    new PhotoClassifier(PhotoModel.open(source, options, DefaultSize) { candidate =>
      val output = candidate.outputShapes.head
      if (output.toVector.count(_ != 1) > 1)
        throw new IllegalArgumentException(
          s"the model ${candidate.model.name} is not a classifier: its first output is $output, not (1, classes)"
        )
      val label = candidate.labeller(Some(output.toLongs.product))
      val values = options.values
      (outputs, _) => {
        val scores = if (values.softmax) softmax(outputs.head.toArray) else outputs.head.toArray
        val passing = Vector.range(0, scores.length).filter(id => values.threshold.forall(scores(id) >= _))
        val best = Ranking.best(passing, values.topK.getOrElse(DefaultTopK))(scores(_).toDouble)
        new Classifications(best.map(id => Classification(label(id), id, scores(id))))
      }
    })

  private def softmax(logits: Array[Float]): Array[Float] = {
    val highest = logits.reduce(_ max _)
    val weights = logits.map(logit => math.exp((logit - highest).toDouble))
    val total = weights.sum
    weights.map(weight => (weight / total).toFloat)
  }
}
