package org.apache.mxnet.cli

import scala.util.Try

import org.apache.mxnet.infer.{Classifications, ModelOptions, ModelSource, Photo, PhotoClassifier}
import picocli.CommandLine.{Command, Mixin, Option => Flag}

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
    extends PhotoCommand[PhotoClassifier, Classifications](streams, PhotoReport.OfClasses) {
  @Mixin var labelFlags: LabelFlags = new LabelFlags

  @Flag(
    names = Array("--no-softmax"),
    description = Array("Give the model's first output as it is, and not as probabilities.")
  )
  var noSoftmax: Boolean = false

  protected def defaultModel: ModelSource = ModelSource.defaultClassifier

  protected def completed(options: ModelOptions): ModelOptions =
    labelFlags.applyTo(if (noSoftmax) options.withSoftmax(false) else options)

  protected def open(source: ModelSource, options: ModelOptions): PhotoClassifier =
    PhotoClassifier.open(source, options)

  protected def answerEach(classifier: PhotoClassifier, photos: Iterator[Photo])(
      action: (Photo, Try[Classifications]) => Unit
  ): Unit = classifier.classifyEach(photos)(action)
}
