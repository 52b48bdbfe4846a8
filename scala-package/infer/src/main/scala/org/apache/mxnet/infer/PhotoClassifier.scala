package org.apache.mxnet.infer

import java.awt.image.BufferedImage
import java.nio.file.Path
import java.util.concurrent.CompletableFuture
import java.util.function.Consumer
import java.util.stream.Stream

import scala.util.Try

import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.infer.CallOptions.Defaults
import org.apache.mxnet.infer.vision.{ClassScores, PhotoModel, Ranking}

/**
 * Says what photos show.
 * {{{
 * val classifier = PhotoClassifier.openDefault()
 * println(classifier.classify(Path.of("cat.jpg")).head.label)
 * }}}
 * Threads, scopes and unreadable photos are handled as [[Detector]] handles them.
 */
final class PhotoClassifier private (model: PhotoModel[Classifications]) extends VisionModel(model) {

  /** The likeliest classes of a photo, best first. */
  def classify(photo: Photo): Classifications = model.one(photo, Defaults)

  /** The same with options for this call. */
  def classify(photo: Photo, options: CallOptions): Classifications = model.one(photo, options)

  /** Queues a photo and returns at once, as `Detector.detectAsync` does. */
  def classifyAsync(photo: Photo): CompletableFuture[Classifications] = model.later(photo, Defaults)

  /** The same with options for this call. */
  def classifyAsync(photo: Photo, options: CallOptions): CompletableFuture[Classifications] =
    model.later(photo, options)

  /** The likeliest classes of a photo file, best first. */
  def classify(file: Path): Classifications = classify(Photo.file(file))

  /** The likeliest classes of the bytes of a photo file, best first. */
  def classify(encoded: Array[Byte]): Classifications = classify(Photo.encoded(encoded))

  /** The likeliest classes of an image, best first. */
  def classify(image: BufferedImage): Classifications = classify(Photo.image(image))

  /** The classes of each photo, in order. An unreadable photo gives a `Failure` and the others still run. */
  def classifyAll(photos: scala.collection.Iterable[Photo]): IndexedSeq[Try[Classifications]] =
    model.series(Defaults).all(photos)

  /** The same with options for these photos. */
  def classifyAll(
      photos: scala.collection.Iterable[Photo],
      options: CallOptions
  ): IndexedSeq[Try[Classifications]] =
    model.series(options).all(photos)

  /** As `classifyAll`, for Java's collections. `classifyList` gives no Scala type. */
  def classifyAll(photos: java.lang.Iterable[Photo]): java.util.List[Try[Classifications]] =
    classifyAll(photos.asScala, Defaults).asJava

  /** As `classifyAll`, for more photos than fit in memory: `action` gets each result on the calling thread. */
  def classifyEach(photos: Iterator[Photo])(action: (Photo, Try[Classifications]) => Unit): Unit =
    model.series(Defaults).each(photos)(action)

  /** The same with options for these photos. */
  def classifyEach(photos: Iterator[Photo], options: CallOptions)(
      action: (Photo, Try[Classifications]) => Unit
  ): Unit =
    model.series(options).each(photos)(action)

  /** `classifyEach` for Java. */
  def classifyEach(
      photos: java.util.Iterator[Photo],
      options: CallOptions,
      action: Consumer[_ >: PhotoResult[Classifications]]
  ): Unit =
    model.series(options).consume(photos, action)

  /** `classifyAll` for Java. */
  def classifyList(
      photos: java.lang.Iterable[Photo],
      options: CallOptions
  ): java.util.List[PhotoResult[Classifications]] =
    model.series(options).list(photos)

  /** The classes of each photo, in order and on demand. It reads up to 32 ahead, and its close closes `photos`. */
  def classifyStream(photos: Stream[Photo], options: CallOptions): Stream[PhotoResult[Classifications]] =
    model.series(options).stream(photos)

  /** The label of each class id. A class without a name has its number. */
  def labels: java.util.List[String] = model.classes.get.labels.asJava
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
        val classes = candidate.classes(Some(classScores.classes))
        def interpreter(call: CallOptions): PhotoModel.Interpreter[Classifications] = {
          val threshold = call.values.threshold.orElse(values.threshold)
          val topK = call.values.topK.orElse(values.topK).getOrElse(DefaultTopK)
          val wanted = classes.filter(call)
          (outputs, _) => {
            val scores = candidate.refusingNaN(classScores.read(outputs))
            val passing =
              Vector.range(0, scores.length).filter(id => wanted(id) && threshold.forall(scores(id) >= _))
            val best = Ranking.best(passing, topK)(scores(_).toDouble)
            new Classifications(best.map(id => Classification(classes.label(id), id, scores(id))))
          }
        }
        PhotoModel.Task[Classifications](Some(classes), interpreter)
      }
    )
}
