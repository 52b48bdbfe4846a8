package org.apache.mxnet.infer

import java.awt.image.BufferedImage
import java.nio.file.Path

import scala.util.Try

import org.apache.mxnet.Compat.Converters._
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
final class Detector private (model: PhotoModel[Detections]) extends AutoCloseable {

  /** The objects in a photo, best first. */
  def detect(photo: Photo): Detections = model.one(photo)

  /** The objects in a photo file, best first. */
  def detect(file: Path): Detections = detect(Photo.file(file))

  /** The objects in the bytes of a photo file, best first. */
  def detect(encoded: Array[Byte]): Detections = detect(Photo.encoded(encoded))

  /** The objects in an image, best first. */
  def detect(image: BufferedImage): Detections = detect(Photo.image(image))

  /**
   * The objects in each photo, in order. The next photo is decoded while the model runs, unless the model has
   * one thread and no GPU. A GPU takes photos in batches, if the model keeps them apart. An unreadable photo gives a
   * `Failure` and the others still run; any other fault is thrown.
   */
  def detectAll(photos: scala.collection.Iterable[Photo]): IndexedSeq[Try[Detections]] = model.all(photos)

  /** The same for Java's collections. */
  def detectAll(photos: java.lang.Iterable[Photo]): java.util.List[Try[Detections]] =
    model.all(photos.asScala).asJava

  /** As `detectAll`, for more photos than fit in memory: `action` gets each result on the calling thread. */
  def detectEach(photos: Iterator[Photo])(action: (Photo, Try[Detections]) => Unit): Unit =
    model.each(photos)(action)

  /** The native memory that one call takes, for the largest photo of usual proportions. */
  private[mxnet] def callBytes: Long = model.callBytes

  /** Frees the model once the calls under way have ended. Later calls throw `IllegalStateException`. */
  def close(): Unit = model.close()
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
      val classes = form.classes(order.map(outputShapes(_).toVector)).orElse(candidate.outputs.classes)
      val label = candidate.labeller(classes)
      val threshold = options.values.threshold.getOrElse(DefaultThreshold)
      val topK = options.values.topK.getOrElse(Int.MaxValue)
      (outputs, prepared) => {
        val all = form.found(order.map(outputs), prepared.input, threshold)
        val rows = all.filterNot(_(1) < threshold).map(candidate.refusingNaN)
        form.confirm(rows, candidate.name)
        val found = Ranking.best(rows, topK)(_(1).toDouble).map { row =>
          Detection(
            label(row(0).toInt),
            row(0).toInt,
            row(1),
            prepared.boxInPhoto(row(2), row(3), row(4), row(5))
          )
        }
        new Detections(found, prepared.photo.width, prepared.photo.height)
      }
    })
}
