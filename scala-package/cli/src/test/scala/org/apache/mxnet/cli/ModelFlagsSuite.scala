package org.apache.mxnet.cli

import java.nio.file.{Files, Path}

import org.apache.mxnet.Symbol
import org.apache.mxnet.infer.TestModels._

/** What a model does not state is asked for, by the name of its flag. */
class ModelFlagsSuite extends CommandLineSpec {
  private val RawPixels = Seq("--mean", "0,0,0", "--std", "1,1,1")

  private def assertAsksFor(flag: String, outcome: Outcome)(implicit at: munit.Location): Unit =
    assert(outcome.status == 2 && outcome.out.isEmpty && outcome.err.contains(flag), outcome)

  /** One row, whose score is the mean of the red input. Its graph shows no size, scale or form. */
  private def unexplained(): String = save(tempDir(), Nil) {
    val mixed = op("Convolution", Symbol.Variable("data"), Symbol.Variable("mix"), Symbol.Variable("row"))(
      "kernel" -> "(1,1)",
      "num_filter" -> 6
    )
    op("Reshape", op("mean", mixed)("axis" -> "(2,3)"))("shape" -> "(0,1,6)") ->
      Map(
        "mix" -> array(6, 3, 1, 1)(Seq.fill(18)(0f).updated(3, 1f): _*),
        "row" -> array(6)(0, 0, 0, 0, 1, 1)
      )
  }

  private def red: Path =
    Files.write(tempDir().resolve("red.png"), encode(flat(new java.awt.Color(204, 0, 0))))

  private def scores(outcome: Outcome) = outcome.json.head("detections").arr.map(_("score").num.toFloat)

  test("the size, the pixel scale and the form are each asked for") {
    val needed =
      Seq(Seq("--size", "8x8"), Seq("--mean", "0,0,0", "--std", "255,255,255"), Seq("--form", "rows"))
    def run(flags: Seq[Seq[String]]) =
      remx(Seq("detect", red, "--json", "--model", unexplained()) ++ flags.flatten: _*)
    for (missing <- needed) assertAsksFor(missing.head, run(needed.filter(_ != missing)))
    assertClose(scores(run(needed)), Seq(0.8f), 1e-5)
  }

  test("a preprocessor_config.json gives the size and the scale") {
    val prefix = unexplained()
    val config =
      """{"size": {"height": 8, "width": 8}, "do_rescale": true, "rescale_factor": 0.00392156862745098,
                   | "do_normalize": true, "image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5]}""".stripMargin
    Files.writeString(Path.of(prefix).resolveSibling("preprocessor_config.json"), config)
    assertClose(scores(remx("detect", red, "--json", "--model", prefix, "--form", "rows")), Seq(0.6f), 1e-5)
  }

  test("a trained SSD finds its one face, and takes neither a guessed size nor a spare label") {
    val folder = sharedFile("checkpoints/trained/ssd_face_mask")
    val call = Seq[Any]("detect", folder.resolve("image-0.png"), "--json", "--model", folder.resolve("model"))
    val stated = call ++ RawPixels ++ Seq("--size", "260x260")
    assertAsksFor("--size", remx(call ++ RawPixels: _*))
    assertClose(scores(remx(stated: _*)), Seq(0.832f), 2e-3)
    val names = "background\n" + Files.readString(folder.resolve("synset.txt"))
    assertAsksFor(
      "--labels",
      remx(stated ++ Seq("--labels", Files.writeString(tempDir().resolve("names"), names)): _*)
    )
  }
}
