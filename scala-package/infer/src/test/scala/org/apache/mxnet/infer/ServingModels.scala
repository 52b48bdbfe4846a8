package org.apache.mxnet.infer

import java.nio.file.Path

import org.apache.mxnet.infer.OnnxModels._

/** Models and photos for the tests of calls that wait, stop and share batches. */
object ServingModels {
  val Options: ModelOptions = new ModelOptions().withSize(4, 4).withMean(0, 0, 0).withStd(1, 1, 1)

  def grey(level: Int): Photo = Photo.bgr(Array.fill(16)(level.toByte), 4, 4, 1)

  /** Its embedding is the 48 pixel values, which takes no time for black and for ever for anything else. */
  def endless(folder: Path): String = {
    val body = graph(
      input("turn", Nil, Int64),
      input("goes", Nil, Bool),
      input("before", Seq(1, 48)),
      node("Identity goes -> still"),
      node("Neg before -> after"),
      output("still", Nil, Bool),
      output("after", Seq(1, 48))
    )
    save(folder.resolve("endless.onnx"))(
      input("pixels", Seq(1, 3, 4, 4)),
      floats("many")(1e13f),
      node("ReduceMax pixels -> level", "keepdims" -> 0),
      node("Mul level many -> count"),
      node("Cast count -> turns", "to" -> Int64),
      node("Flatten pixels -> flat"),
      node("Loop turns _ flat -> pooler_output", "body" -> body),
      output("pooler_output", Seq(1, 48))
    )
  }

  def meanColour(folder: Path): String = TestModels.meanColour(folder)

  def arithmetic(folder: Path): String = OnnxModels.arithmetic(folder.resolve("arithmetic.onnx"))
}
