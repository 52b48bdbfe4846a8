package org.apache.mxnet.infer

import java.awt.image.BufferedImage
import java.nio.file.Path

import scala.util.Try

import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.infer.vision.{EmbeddingLayer, PhotoModel}

/**
 * Turns photos into vectors that lie close together where the photos are alike.
 * {{{
 * val embedder = PhotoEmbedder.openDefault()
 * try println(embedder.embed(Path.of("cat.jpg")).length)
 * finally embedder.close()
 * }}}
 * The values are the model's own: they are not scaled to a length of 1. Threads, scopes and unreadable photos are
 * handled as [[Detector]] handles them.
 */
final class PhotoEmbedder private (model: PhotoModel[Array[Float]]) extends AutoCloseable {

  /** The vector of a photo. */
  def embed(photo: Photo): Array[Float] = model.one(photo)

  /** The vector of a photo file. */
  def embed(file: Path): Array[Float] = embed(Photo.file(file))

  /** The vector of the bytes of a photo file. */
  def embed(encoded: Array[Byte]): Array[Float] = embed(Photo.encoded(encoded))

  /** The vector of an image. */
  def embed(image: BufferedImage): Array[Float] = embed(Photo.image(image))

  /** The vector of each photo, in order. An unreadable photo gives a `Failure` and the others still run. */
  def embedAll(photos: scala.collection.Iterable[Photo]): IndexedSeq[Try[Array[Float]]] = model.all(photos)

  /** The same for Java's collections. */
  def embedAll(photos: java.lang.Iterable[Photo]): java.util.List[Try[Array[Float]]] =
    model.all(photos.asScala).asJava

  /** As `embedAll`, for more photos than fit in memory: `action` gets each result on the calling thread. */
  def embedEach(photos: Iterator[Photo])(action: (Photo, Try[Array[Float]]) => Unit): Unit =
    model.each(photos)(action)

  /** The native memory that one call takes, for the largest photo of usual proportions. */
  private[mxnet] def callBytes: Long = model.callBytes

  /** Frees the model once the calls under way have ended. Later calls throw `IllegalStateException`. */
  def close(): Unit = model.close()
}

object PhotoEmbedder {

  /** `facebook/dinov2-small` (Apache-2.0), which gives 384 values. The first use downloads its 88 MB. */
  def openDefault(): PhotoEmbedder = openDefault(new ModelOptions())

  /** The default model with options. */
  def openDefault(options: ModelOptions): PhotoEmbedder = open(ModelSource.defaultEmbedder, options)

  /** The model at a location that [[ModelSource.at]] takes. */
  def open(location: String): PhotoEmbedder = open(location, new ModelOptions())

  /** The same with options. */
  def open(location: String, options: ModelOptions): PhotoEmbedder = open(ModelSource.at(location), options)

  /**
   * Opens a model for its pooled output, or for the layer that `withOutput` names, which is flattened. If the model
   * shows no embedding, opening asks for a layer. Other failures are as for `Detector.open`.
   */
  def open(source: ModelSource, options: ModelOptions): PhotoEmbedder =
    new PhotoEmbedder(
      PhotoModel.open[Array[Float]](source, options, ModelOptions.Use.Embedding) { candidate =>
        val vectorIn = EmbeddingLayer.reader(candidate, options.values.output)
        (outputs, _) => candidate.refusingNaN(vectorIn(outputs.head))
      }
    )
}
