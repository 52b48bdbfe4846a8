package org.apache.mxnet.cli

import scala.util.Try

import org.apache.mxnet.infer.{ModelOptions, ModelSource, Photo, PhotoEmbedder}
import picocli.CommandLine.{Command, Option => Flag}

@Command(
  name = "embed",
  description = Array(
    "Turn photos into vectors.",
    "The default model is facebook/dinov2-small, which is downloaded once (88 MB)."
  ),
  sortOptions = false,
  sortSynopsis = false
)
private[cli] final class Embed(streams: Streams)
    extends PhotoCommand[PhotoEmbedder, Array[Float]](streams, PhotoReport.OfEmbedding) {
  @Flag(
    names = Array("--layer"),
    paramLabel = "NAME",
    description = Array("The layer that gives the vector. Default: the model's pooled output.")
  )
  var layer: String = _

  protected def defaultModel: ModelSource = ModelSource.defaultEmbedder

  protected def completed(options: ModelOptions): ModelOptions =
    Option(layer).foldLeft(options)(_.withOutput(_))

  protected def open(source: ModelSource, options: ModelOptions): PhotoEmbedder =
    PhotoEmbedder.open(source, options)

  protected def answerEach(embedder: PhotoEmbedder, photos: Iterator[Photo])(
      action: (Photo, Try[Array[Float]]) => Unit
  ): Unit = embedder.embedEach(photos)(action)
}
