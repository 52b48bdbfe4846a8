package org.apache.mxnet.cli

import java.nio.file.Path

import org.apache.mxnet.infer.{Labels, ModelOptions}
import picocli.CommandLine.{Option => Flag}

/** The flags that say how a photo is prepared for a model. */
private[cli] final class PhotoFlags {
  @Flag(
    names = Array("--size"),
    paramLabel = "WxH",
    description = Array(
      "The size that photos are resized to; smaller is faster.",
      "Needed unless the model states one."
    )
  )
  var size: String = _

  @Flag(
    names = Array("--keep-aspect"),
    description = Array("Fit photos inside that size; do not stretch them.")
  )
  var keepAspect: Boolean = false

  @Flag(
    names = Array("--mean"),
    paramLabel = "R,G,B",
    description = Array(
      "Subtract this from pixels of 0 to 255.",
      "Needed, with --std, unless the model gives its scale. Raw pixels are --mean 0,0,0 --std 1,1,1."
    )
  )
  var mean: String = _

  @Flag(names = Array("--std"), paramLabel = "R,G,B", description = Array("Then divide them by this."))
  var std: String = _

  @Flag(names = Array("--bgr"), description = Array("Feed the channels as blue, green, red."))
  var bgr: Boolean = false

  @Flag(
    names = Array("--max-pixels"),
    paramLabel = "N",
    description = Array("Refuse larger photos. Default: remx.maxPixels, else 200000000.")
  )
  var maxPixels: java.lang.Long = _

  def applyTo(plain: ModelOptions): ModelOptions = {
    var options = plain.withKeepAspect(keepAspect).withBgr(bgr)
    for ((width, height) <- Option(size).map(Arguments.widthAndHeight))
      options = options.withSize(width, height)
    for ((r, g, b) <- Option(mean).map(Arguments.colour("--mean", _))) options = options.withMean(r, g, b)
    for ((r, g, b) <- Option(std).map(Arguments.colour("--std", _))) options = options.withStd(r, g, b)
    Option(maxPixels).foldLeft(options)(_.withMaxPixels(_))
  }
}

/** The flags that name answers, and say which are kept. */
private[cli] final class LabelFlags {
  @Flag(
    names = Array("--labels"),
    paramLabel = "FILE",
    description = Array("A name for each class, one a line. Default: the model's names, else class numbers.")
  )
  var labels: Path = _

  @Flag(
    names = Array("--threshold"),
    paramLabel = "SCORE",
    description = Array("Leave out answers that score less. Default: 0.5 to detect, none to classify.")
  )
  var threshold: java.lang.Double = _

  @Flag(
    names = Array("--top-k"),
    paramLabel = "N",
    description = Array("Keep only the best answers. Default: all to detect, 5 to classify.")
  )
  var topK: Integer = _

  @Flag(
    names = Array("--classes"),
    paramLabel = "NAME,...",
    description = Array("Keep only these classes, by name or number. --top-k then chooses among them.")
  )
  var classes: Array[String] = _

  lazy val names: Option[IndexedSeq[String]] = Option(labels).map(Labels.read(_))

  def applyTo(plain: ModelOptions): ModelOptions = {
    require(topK == null || topK >= 1, s"--top-k must be at least 1, but is $topK")
    val named = names.foldLeft(plain)(_.withLabels(_))
    Option(topK).foldLeft(Option(threshold).foldLeft(named)(_.withThreshold(_)))(_.withTopK(_))
  }

  def selection(known: ModelClasses): Selection = {
    // A label may hold commas itself.
    def parts(list: String): Seq[String] =
      if (known.idsOf(list).nonEmpty) Seq(list) else list.split(',').toList.map(_.strip).filter(_.nonEmpty)
    val ids = Option(classes).map(_.toList.flatMap(parts).flatMap(known.chosenBy).toSet)
    require(ids.forall(_.nonEmpty), "--classes names no class")
    Selection(ids, Option(topK).map(_.intValue))
  }
}

private[cli] final class FormFlag {
  @Flag(
    names = Array("--form"),
    paramLabel = "NAME",
    description = Array(
      "How to read outputs that a detector does not explain, such as rows (class, score and corners as " +
        "fractions) or gluon (ids, scores and boxes in pixels)."
    )
  )
  var form: String = _

  def applyTo(options: ModelOptions): ModelOptions = Option(form).foldLeft(options)(_.withForm(_))
}

private[cli] final class SoftmaxFlag {
  @Flag(
    names = Array("--no-softmax"),
    description = Array("Give a classifier's first output as it is, and not as probabilities.")
  )
  var noSoftmax: Boolean = false

  def applyTo(options: ModelOptions): ModelOptions = if (noSoftmax) options.withSoftmax(false) else options
}
