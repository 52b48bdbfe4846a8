package org.apache.mxnet.cli

import scala.util.Try

import org.apache.mxnet.infer.{ModelOptions, ModelSource}
import picocli.CommandLine

/** Reads the values that several commands take. Each failure is a wrong call, and names its flag. */
private[cli] object Arguments {
  final val EpochHelp = "The number in the params file's name. Default: 0."

  final val ModelHelp =
    "A checkpoint's prefix, an .onnx file, a folder, or hf://owner/name[@revision][/file]."

  def modelSource(model: String): ModelSource = {
    val place = FileNames.path(model)
    require(
      FileNames.text(place) == place.toString,
      s"this locale cannot spell the model's path ${FileNames.text(place)}; run with LC_ALL=C.UTF-8"
    )
    ModelSource
      .absence(model)
      .foreach(reason => throw new IllegalArgumentException(s"no model at $model: $reason"))
    ModelSource.at(model)
  }

  /** Positive whole numbers with an `x` or a comma between them. */
  def extents(flag: String, text: String, example: String): Vector[Int] =
    Try(text.split("[xX,]", -1).toVector.map(_.trim.toInt)).filter(_.forall(_ > 0)).getOrElse {
      refuse(flag, text, example)
    }

  def widthAndHeight(text: String): (Int, Int) = extents("--size", text, "640x480") match {
    case Vector(width, height) => (width, height)
    case _ => refuse("--size", text, "640x480")
  }

  def colour(flag: String, text: String): (Double, Double, Double) =
    Try(text.split(",", -1).toVector.map(_.toDouble)).toOption match {
      case Some(Vector(red, green, blue)) => (red, green, blue)
      case _ => refuse(flag, text, "123.68,116.78,103.94")
    }

  def refuse(flag: String, text: String, example: String): Nothing =
    throw new IllegalArgumentException(s"$flag takes a value such as $example, not '$text'")
}

/** The flags of every command that opens a model. */
private[cli] final class ModelFlags {
  @CommandLine.Option(
    names = Array("--epoch"),
    paramLabel = "N",
    description = Array(Arguments.EpochHelp)
  )
  var epoch: Int = 0

  @CommandLine.Option(
    names = Array("--threads"),
    paramLabel = "N",
    description = Array("The threads to use. Default: all processors.")
  )
  var threads: Integer = _

  @CommandLine.Option(
    names = Array("--gpu"),
    paramLabel = "N",
    description = Array("Run on this NVIDIA GPU, counting from 0. Default: the CPU.")
  )
  var gpu: Integer = _

  @CommandLine.Option(
    names = Array("--precision"),
    paramLabel = "NAME",
    description = Array(
      "How layers multiply: float32, bfloat16, or on a GPU tf32 or float16. Default: float32."
    )
  )
  var precision: String = _

  def options: ModelOptions = {
    val threaded =
      Option(threads).foldLeft(new ModelOptions().withEpoch(epoch).withJmx(false))(_.withThreads(_))
    Option(precision).foldLeft(Option(gpu).foldLeft(threaded)(_.withGpu(_)))(_.withPrecision(_))
  }
}
