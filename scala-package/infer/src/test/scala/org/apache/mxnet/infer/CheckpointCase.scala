package org.apache.mxnet.infer

import java.nio.file.{Files, Path}

import org.apache.mxnet._
import org.apache.mxnet.internal.closing

/** A folder with a checkpoint, its inputs, MXNet 1.9.1's outputs, and a `case.json` that gives the tolerances. */
final class CheckpointCase(folder: Path) {
  private val settings = JsonValue.parse(Files.readString(folder.resolve("case.json")))

  val prefix: String = folder.resolve("model").toString
  val isDetector: Boolean = settings("compare").str == "detections"
  val inputs: Vector[DataDesc] = settings("inputs").arr.map { input =>
    val shape = Shape(input("shape").arr.map(_.num.toInt): _*)
    DataDesc(input("name").str, shape, DType.withName(input("dtype").str), input("layout").str)
  }

  /** How `Predictor`'s outputs differ from MXNet's, if they do. */
  def difference: Option[String] = withTemporaries {
    val feed = NDArray.load2Map(folder.resolve("inputs.params").toString)
    val want = NDArray.load2Array(folder.resolve("expected.params").toString).toVector
    closing(new Predictor(prefix, inputs)) { predictor =>
      val got = predictor.predictWithNDArray(inputs.map(desc => feed(desc.name)))
      val shapes = Seq(predictor.outputShapes.map(_._2), got.map(_.shape), want.map(_.shape))
      if (shapes.distinct.size > 1) Some(s"the declared, given and expected shapes are $shapes")
      else if (isDetector) compareRows(usedRows(got), usedRows(want))
      else got.zip(want).flatMap { case (a, b) => compare(a.toArray, b.toArray)(tolerance) }.headOption
    }
  }

  private val (atol, rtol) = (settings("atol").num, settings("rtol").num)

  private def tolerance(want: Float) = atol + rtol * want.abs

  private def compare(got: Array[Float], want: Array[Float])(allowed: Float => Double) =
    got.indices
      .find(i => !((got(i) - want(i)).abs <= allowed(want(i))))
      .map(i => s"value $i is ${got(i)}, not ${want(i)}")

  private def usedRows(outputs: Seq[NDArray]): Array[Array[Float]] = {
    val rows = outputs.head.shape(0) * outputs.head.shape(1)
    val parts = outputs.map(output => output.toArray.grouped(output.size / rows).toArray)
    Array.tabulate(rows)(row => parts.flatMap(_(row).toSeq).toArray).filter(_(0) >= 0)
  }

  private def compareRows(got: Array[Array[Float]], want: Array[Array[Float]]) =
    if (!got.map(_(0)).sameElements(want.map(_(0))))
      Some(s"the classes are ${got.map(_(0)).toSeq}, not ${want.map(_(0)).toSeq}")
    else
      compare(got.map(_(1)), want.map(_(1)))(tolerance).orElse {
        compare(got.flatMap(_.drop(2)), want.flatMap(_.drop(2)))(_ => settings("box_atol").num)
      }
}

object CheckpointCase {
  val NoSuchIsa = "this processor does not have"

  def foldersIn(parent: Path): Seq[Path] =
    parent.toFile.listFiles.toSeq
      .map(_.toPath)
      .filter(f => Files.exists(f.resolve("expected.params")))
      .sortBy(_.toString)

  /** Prints a line for each case in the folder `args(0)`. The instruction set is chosen once for a JVM. */
  def main(args: Array[String]): Unit =
    try
      for (folder <- foldersIn(Path.of(args(0))))
        println(s"${folder.getFileName}: ${new CheckpointCase(folder).difference.getOrElse("matches")}")
    catch {
      case refusal: MXNetError if refusal.getMessage.contains(NoSuchIsa) => println(refusal.getMessage)
    }
}
