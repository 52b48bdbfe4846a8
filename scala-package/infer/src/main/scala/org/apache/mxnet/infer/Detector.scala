package org.apache.mxnet.infer

import java.awt.image.BufferedImage
import java.nio.file.Path
import java.util.concurrent.CompletableFuture
import java.util.function.Consumer
import java.util.stream.Stream

import scala.util.Try

import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.infer.CallOptions.Defaults
import org.apache.mxnet.infer.vision.{DetectorForm, PhotoModel, Ranking}

/**
 * Finds the objects in photos.
 * {{{
 * val detector = Detector.detr()
 * try detector.detect(Path.of("coffee.png")).foreach(println)
 * finally detector.close()
 * }}}
 * One detector serves any number of threads at once. It belongs to no `ResourceScope`, and leaves nothing in
 * the caller's. A photo that cannot be read is an `UnreadableImageException` that names it.
 */
final class Detector private (model: PhotoModel[Detections]) extends VisionModel(model) {

  /** The objects in a photo, best first. */
  def detect(photo: Photo): Detections = model.one(photo, Defaults)

  /** The same with options for this call. */
  def detect(photo: Photo, options: CallOptions): Detections = model.one(photo, options)

  /**
   * Queues a photo and returns at once. Cancelling the future frees its place, or stops its run. Callbacks never run on
   * the model's workers.
   *
   * @throws java.util.concurrent.RejectedExecutionException if the queue is full: see `ModelOptions.withQueueLimit`
   */
  def detectAsync(photo: Photo): CompletableFuture[Detections] = model.later(photo, Defaults)

  /** The same with options for this call. */
  def detectAsync(photo: Photo, options: CallOptions): CompletableFuture[Detections] =
    model.later(photo, options)

  /** The objects in a photo file, best first. */
  def detect(file: Path): Detections = detect(Photo.file(file))

  /** The objects in the bytes of a photo file, best first. */
  def detect(encoded: Array[Byte]): Detections = detect(Photo.encoded(encoded))

  /** The objects in an image, best first. */
  def detect(image: BufferedImage): Detections = detect(Photo.image(image))

  /**
   * The objects in each photo, in order. The next photo is decoded while the model runs, unless the model has
   * one thread and no GPU. Photos go in batches where that is faster. An unreadable photo gives a
   * `Failure` and the others still run; any other fault is thrown.
   */
  def detectAll(photos: scala.collection.Iterable[Photo]): IndexedSeq[Try[Detections]] =
    model.series(Defaults).all(photos)

  /** The same with options for these photos. */
  def detectAll(photos: scala.collection.Iterable[Photo], options: CallOptions): IndexedSeq[Try[Detections]] =
    model.series(options).all(photos)

  /** As `detectAll`, for Java's collections. `detectList` gives no Scala type. */
  def detectAll(photos: java.lang.Iterable[Photo]): java.util.List[Try[Detections]] =
    detectAll(photos.asScala, Defaults).asJava

  /** As `detectAll`, for more photos than fit in memory: `action` gets each result on the calling thread. */
  def detectEach(photos: Iterator[Photo])(action: (Photo, Try[Detections]) => Unit): Unit =
    model.series(Defaults).each(photos)(action)

  /** The same with options for these photos. */
  def detectEach(photos: Iterator[Photo], options: CallOptions)(
      action: (Photo, Try[Detections]) => Unit
  ): Unit =
    model.series(options).each(photos)(action)

  /** `detectEach` for Java. */
  def detectEach(
      photos: java.util.Iterator[Photo],
      options: CallOptions,
      action: Consumer[_ >: PhotoResult[Detections]]
  ): Unit =
    model.series(options).consume(photos, action)

  /** `detectAll` for Java. */
  def detectList(
      photos: java.lang.Iterable[Photo],
      options: CallOptions
  ): java.util.List[PhotoResult[Detections]] =
    model.series(options).list(photos)

  /** The objects in each photo, in order and on demand. It reads up to 32 ahead, and its close closes `photos`. */
  def detectStream(photos: Stream[Photo], options: CallOptions): Stream[PhotoResult[Detections]] =
    model.series(options).stream(photos)

  /** The label of each class id. It is empty if the model neither names nor counts its classes. */
  def labels: java.util.List[String] = model.classes.get.labels.asJava
}

object Detector {
  private val DefaultThreshold = 0.5f

  /** The default model, which the first use downloads: see [[Detr]]. */
  def detr(): Detector = detr(new ModelOptions())

  /** The default model with options. A smaller size trades accuracy for speed. */
  def detr(options: ModelOptions): Detector = open(ModelSource.detr(), options)

  /** The model at a location that [[ModelSource.at]] takes. */
  def open(location: String): Detector = open(location, new ModelOptions())

  /** The same with options. */
  def open(prefix: String, options: ModelOptions): Detector = open(ModelSource.at(prefix), options)

  /**
   * Opens a YOLO, a DETR or RT-DETR or a relative, or one of torchvision's or MXNet's detectors.
   *
   * A damaged model is an `MXNetError`. It is an `IllegalArgumentException` if the model is no detector, if
   * neither it nor `options` states its size, pixel scale or form, if the labels are not one for each class, or
   * if an option cannot apply.
   */
  def open(source: ModelSource, options: ModelOptions): Detector =
    new Detector(PhotoModel.open[Detections](source, options, ModelOptions.Use.Detecting) { candidate =>
      import candidate.{outputNames, outputShapes}
      val form = DetectorForm.of(
        outputShapes,
        outputNames,
        options.values.form,
        candidate.outputs.form,
        candidate.name
      )
      val order = form.order(outputNames).toVector
      val count = form.classes(order.map(outputShapes(_).toVector)).orElse(candidate.outputs.classes)
      val classes = candidate.classes(count)
      def interpreter(call: CallOptions): PhotoModel.Interpreter[Detections] = {
        val threshold = call.values.threshold.orElse(options.values.threshold).getOrElse(DefaultThreshold)
        val topK = call.values.topK.orElse(options.values.topK).getOrElse(Int.MaxValue)
        val wanted = classes.filter(call)
        (outputs, prepared) => {
          val all = form.foundAmong(order.map(outputs), prepared.input, threshold, wanted)
          val rows = all.filterNot(_(1) < threshold).map(candidate.refusingNaN)
          form.confirm(rows, candidate.name)
          val found = Ranking.best(rows, topK)(_(1).toDouble).map { row =>
            val box = prepared.boxInPhoto(row(2), row(3), row(4), row(5))
            Detection(classes.label(row(0).toInt), row(0).toInt, row(1), box)
          }
          new Detections(found, prepared.photo.width, prepared.photo.height)
        }
      }
      PhotoModel.Task[Detections](Some(classes), interpreter)
    })
}
