package org.apache.mxnet.cli

import org.apache.mxnet.infer.{ModelOptions, ModelSource}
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
private[cli] final class Embed(streams: Streams) extends PhotoCommand(streams, new CsvFormat("embedding")) {
  @Flag(
    names = Array("--layer"),
    paramLabel = "NAME",
    description = Array("The layer that gives the vector. Default: the model's pooled output.")
  )
  var layer: String = _

  // These are no mixins, so their flags stay unset.
  protected val labelFlags: LabelFlags = new LabelFlags
  protected val reportFlag: ReportFlag = new ReportFlag

  protected def defaultModel: ModelSource = ModelSource.defaultEmbedder

  protected def completed(options: ModelOptions): ModelOptions =
    Option(layer).foldLeft(options)(_.withOutput(_))

  protected def open(source: ModelSource, options: ModelOptions): Scorer =
    Scorer.embedding(source, options, labelFlags)
}
