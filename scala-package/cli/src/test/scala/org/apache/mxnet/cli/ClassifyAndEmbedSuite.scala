package org.apache.mxnet.cli

import java.awt.Color
import java.nio.file.{Files, Path}

import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.infer.{JsonValue, OnnxModels}
import org.apache.mxnet.infer.TestModels._

class ClassifyAndEmbedSuite extends CommandLineSpec {
  private val RawPixels = Seq("--size", "2x2", "--mean", "0,0,0", "--std", "1,1,1")

  /** A photo of the colour (1, 3, 2), then a damaged one. */
  private lazy val photos: Path = {
    val folder = tempDir()
    Files.write(folder.resolve("a.png"), encode(flat(new Color(1, 3, 2))))
    Files.writeString(folder.resolve("b.png"), "no photo")
    folder
  }

  private lazy val good = photos.resolve("a.png")

  /** The mean of each colour, times `factor`. */
  private def onnx(factor: Float = 2): String = {
    import OnnxModels.{floats, input, node, output}
    OnnxModels.save(tempDir().resolve("colours.onnx"))(
      input("photo", Seq(1, 3, 2, 2)),
      floats("factor", 1)(factor),
      node("GlobalAveragePool photo -> pooled"),
      node("Flatten pooled -> flat"),
      node("Mul flat factor -> scaled"),
      output("scaled", Seq(1, 3))
    )
  }

  private def run(command: String, model: String, args: Any*) =
    remx(Seq[Any](command, "--model", model) ++ RawPixels ++ args: _*)

  private def keys(line: JsonValue) = line.element.getAsJsonObject.keySet.asScala.toList

  private def softmax(logits: Double*) = logits.map(x => (math.exp(x) / logits.map(math.exp).sum).toFloat)

  test("classify prints a line of JSON for each photo, and a bad one gives the status 1") {
    val outcome = run("classify", meanColour(tempDir()), photos, "--json", "--top-k", 2)
    assertEquals(outcome.status, 1, outcome)
    assertEquals(outcome.json.map(keys), Seq(List("image", "classes"), List("image", "error")))
    assertEquals(outcome.json.map(_("image").str), Seq("a.png", "b.png").map(photos.resolve(_).toString))
    val classes = outcome.json.head("classes").arr
    assertEquals(keys(classes.head), List("label", "classId", "score"))
    assertEquals(
      classes.map(c => c("label").str -> c("classId").num.toInt),
      Vector("green" -> 1, "blue" -> 2)
    )
    assertClose(classes.map(_("score").num.toFloat), softmax(3, 2, 1).take(2), 1e-6)
    assert(outcome.err.contains("1 of 2 photos failed"), outcome)
  }

  test("classify prints a table, of an ONNX file's own scores if asked") {
    val labels = Files.writeString(tempDir().resolve("names"), "r\ng\nb\n")
    val outcome = run("classify", onnx(), good, "--labels", labels, "--no-softmax")
    val table =
      Seq(s"$good: 3 classes", "  label  score", "  g      6.000", "  b      4.000", "  r      2.000")
    assertEquals((outcome.status, outcome.out.split("\n").toSeq), (0, table), outcome)
  }

  test("embed prints the vector of the layer that is named") {
    val outcome = run("embed", onnx(), photos, "--json", "--layer", "scaled")
    assertEquals(outcome.status, 1, outcome)
    assertEquals(outcome.json.map(keys), Seq(List("image", "embedding"), List("image", "error")))
    assertEquals(outcome.json.head("embedding").arr.map(_.num), Vector(2.0, 6.0, 4.0))
    assertEquals(run("embed", onnx(), good, "--layer", "pooled").out, s"$good: 3 values\n  1.0 3.0 2.0\n")
  }

  test("an answer that JSON cannot spell is that photo's error") {
    val outcome = run("embed", onnx(Float.MaxValue), good, "--json", "--layer", "scaled")
    assert(outcome.status == 1 && outcome.json.head("error").str.contains("Infinity"), outcome)
  }

  test("a wrong call gives the status 2, and names the flag") {
    val calls = Seq(
      "--layer" -> run("embed", onnx(), good, "--layer", "absent"),
      "--top-k" -> run("embed", onnx(), good, "--top-k", 3),
      "--top-k" -> run("classify", onnx(), good, "--top-k", 0),
      "--layer" -> run("classify", onnx(), good, "--layer", "pooled"),
      "hf://owner/name" -> run("classify", "owner/name", good)
    )
    for ((words, outcome) <- calls)
      assert(outcome.status == 2 && outcome.out.isEmpty && outcome.err.contains(words), outcome)
  }

  test("detect keeps the best --top-k") {
    val outcome = detect(photo(tempDir().resolve("a.png")), "--json", "--top-k", 1)
    assertEquals(outcome.json.head("detections").arr.map(_("label").str), Vector("blue"))
  }
}
