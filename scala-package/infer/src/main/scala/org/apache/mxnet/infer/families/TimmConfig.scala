package org.apache.mxnet.infer.families

import org.apache.mxnet.infer.Labels
import org.apache.mxnet.infer.loading.JsonSettings
import org.apache.mxnet.infer.vision._
import org.apache.mxnet.internal.closing

/**
 * The `pretrained_cfg` in a `config.json`, read as timm reads it for evaluation.
 *
 * @param root what its keys start with
 */
private[infer] final class TimmConfig private (
    json: JsonSettings,
    root: String,
    file: String,
    refuse: String => Nothing
) {

  def framing: Either[String, Framing] = inputSize.toRight(s"$file has no input_size").flatMap { size =>
    val kept = json.number(root + "crop_pct").getOrElse(0.875)
    if (kept < 0.01 || kept > 100) refuse(s"crop_pct must lie between 0.01 and 100, but is $kept")
    val whole = Size((size.width / kept).toInt max 1, (size.height / kept).toInt max 1)
    val sizing = json.text(root + "crop_mode").getOrElse("center") match {
      case "center" => Right(Sizing.covering(whole))
      case "squash" => Right(Sizing.Exactly(whole))
      case other => Left(s"remx does not follow the crop_mode '$other' of $file")
    }
    sizing.map(Framing.croppedAsTorchvision(_, size))
  }

  def filter: Filter = json.text(root + "interpolation").getOrElse("bicubic") match {
    case "nearest" => Filter.PillowNearest
    case "bilinear" => Filter.PillowBilinear
    case "bicubic" => Filter.PillowBicubic
    case "lanczos" => Filter.PillowLanczos
    case other => refuse(s"remx does not support the interpolation '$other'")
  }

  def scale: Option[PixelScale] = for (mean <- levels("mean"); std <- levels("std")) yield {
    if (std.exists(_ <= 0)) refuse("std must be positive")
    PixelScale(mean, std)
  }

  def ownLabels: Option[ClassNames] =
    Seq("label_names", root + "label_names", root + "labels")
      .flatMap(json.numberedTexts)
      .headOption
      .map(ClassNames(_, file))

  /** timm takes a thousand classes without names for ImageNet's. */
  def usualLabels: Option[ClassNames] =
    json
      .number("num_classes")
      .orElse(json.number(root + "num_classes"))
      .filter(_ == 1000)
      .map(_ => TimmConfig.ImageNet)

  private def inputSize: Option[Size] = json.numbers(root + "input_size").map {
    case Vector(_, height, width)
        if Seq(height, width).forall(side => side.isWhole && side >= 1 && side <= 32768) =>
      Size(width.toInt, height.toInt)
    case _ => refuse("input_size must be the channels, and a height and a width from 1 to 32768")
  }

  private def levels(key: String): Option[Vector[Float]] =
    json.numbers(root + key).map(_.map(v => (v * 255).toFloat)).map {
      case Vector(all) => Vector.fill(3)(all)
      case each @ Vector(_, _, _) => each
      case other => refuse(s"$key has ${other.size} numbers, not 1 or 3")
    }
}

private[infer] object TimmConfig {

  /** Before timm 0.8, the keys stood beside `architecture`. */
  def in(json: JsonSettings, file: String, refuse: String => Nothing): Option[TimmConfig] =
    if (json.has("pretrained_cfg")) Some(new TimmConfig(json, "pretrained_cfg.", file, refuse))
    else Some(new TimmConfig(json, "", file, refuse)).filter(_ => json.has("architecture"))

  private lazy val ImageNet: ClassNames = {
    val text = closing(classOf[TimmConfig].getResourceAsStream("imagenet/labels.txt"))(_.readAllBytes())
    ClassNames(Labels.parse(text, "ImageNet's list"), "ImageNet's list")
  }
}
