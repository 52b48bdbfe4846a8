package org.apache.mxnet.cli

import org.apache.mxnet.infer.{ModelOptions, ModelSource}
import picocli.CommandLine.{Command, Mixin}

@Command(
  name = "classify",
  description = Array(
    "Say what photos show.",
    "The default model is microsoft/resnet-50, which is downloaded once (102 MB)."
  ),
  sortOptions = false,
  sortSynopsis = false
)
private[cli] final class Classify(streams: Streams)
    extends PhotoCommand(streams, new CsvFormat("label", "classId", "score")) {
  @Mixin var labelFlags: LabelFlags = new LabelFlags

  @Mixin var softmaxFlag: SoftmaxFlag = new SoftmaxFlag

  @Mixin var reportFlag: ReportFlag = new ReportFlag

  protected def defaultModel: ModelSource = ModelSource.defaultClassifier

  protected def completed(options: ModelOptions): ModelOptions = softmaxFlag.applyTo(options)

  protected def open(source: ModelSource, options: ModelOptions): Scorer =
    Scorer.classifying(source, options, labelFlags)
}
