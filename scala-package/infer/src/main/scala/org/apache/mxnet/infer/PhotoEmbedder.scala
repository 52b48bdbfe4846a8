package org.apache.mxnet.infer

import java.awt.image.BufferedImage
import java.nio.FloatBuffer
import java.nio.file.Path
import java.util.concurrent.CompletableFuture
import java.util.function.Consumer
import java.util.stream.Stream

import scala.util.Try

import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.infer.CallOptions.Defaults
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
final class PhotoEmbedder private (model: PhotoModel[Array[Float]]) extends VisionModel(model) {

  /** The vector of a photo. */
  def embed(photo: Photo): Array[Float] = model.one(photo, Defaults)

  /** The same with options for this call. */
  def embed(photo: Photo, options: CallOptions): Array[Float] = model.one(photo, options)

  /** Queues a photo and returns at once, as `Detector.detectAsync` does. */
  def embedAsync(photo: Photo): CompletableFuture[Array[Float]] = model.later(photo, Defaults)

  /** The same with options for this call. */
  def embedAsync(photo: Photo, options: CallOptions): CompletableFuture[Array[Float]] =
    model.later(photo, options)

  /** The vector of a photo file. */
  def embed(file: Path): Array[Float] = embed(Photo.file(file))

  /** The vector of the bytes of a photo file. */
  def embed(encoded: Array[Byte]): Array[Float] = embed(Photo.encoded(encoded))

  /** The vector of an image. */
  def embed(image: BufferedImage): Array[Float] = embed(Photo.image(image))

  /** The vector of each photo, in order. An unreadable photo gives a `Failure` and the others still run. */
  def embedAll(photos: scala.collection.Iterable[Photo]): IndexedSeq[Try[Array[Float]]] =
    model.series(Defaults).all(photos)

  /** The same with options for these photos. */
  def embedAll(
      photos: scala.collection.Iterable[Photo],
      options: CallOptions
  ): IndexedSeq[Try[Array[Float]]] =
    model.series(options).all(photos)

  /** As `embedAll`, for Java's collections. `embedList` gives no Scala type. */
  def embedAll(photos: java.lang.Iterable[Photo]): java.util.List[Try[Array[Float]]] =
    embedAll(photos.asScala, Defaults).asJava

  /** As `embedAll`, for more photos than fit in memory: `action` gets each result on the calling thread. */
  def embedEach(photos: Iterator[Photo])(action: (Photo, Try[Array[Float]]) => Unit): Unit =
    model.series(Defaults).each(photos)(action)

  /** The same with options for these photos. */
  def embedEach(photos: Iterator[Photo], options: CallOptions)(
      action: (Photo, Try[Array[Float]]) => Unit
  ): Unit =
    model.series(options).each(photos)(action)

  /** `embedEach` for Java. */
  def embedEach(
      photos: java.util.Iterator[Photo],
      options: CallOptions,
      action: Consumer[_ >: PhotoResult[Array[Float]]]
  ): Unit =
    model.series(options).consume(photos, action)

  /** `embedAll` for Java. */
  def embedList(
      photos: java.lang.Iterable[Photo],
      options: CallOptions
  ): java.util.List[PhotoResult[Array[Float]]] =
    model.series(options).list(photos)

  /** The vector of each photo, in order and on demand. It reads up to 32 ahead, and its close closes `photos`. */
  def embedStream(photos: Stream[Photo], options: CallOptions): Stream[PhotoResult[Array[Float]]] =
    model.series(options).stream(photos)

  /** Puts the vector of a photo into a direct or heap buffer, whose position moves past it. */
  def embedInto(photo: Photo, options: CallOptions, target: FloatBuffer): FloatBuffer = {
    val vector = embed(photo, options)
    require(
      target.remaining >= vector.length,
      s"the vector has ${vector.length} values, but ${target.remaining} remain in the buffer"
    )
    target.put(vector)
  }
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
        def interpreter(call: CallOptions): PhotoModel.Interpreter[Array[Float]] = {
          call.requireOnlyTimeout(ModelOptions.Use.Embedding.user)
          (outputs, _) => candidate.refusingNaN(vectorIn(outputs.head))
        }
        PhotoModel.Task[Array[Float]](None, interpreter)
      }
    )
}
