package org.apache.mxnet.infer

import java.awt.{Color, Rectangle}
import java.nio.file.{Files, Path}

import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.FixedOutputs._
import org.apache.mxnet.infer.OnnxModels._
import org.apache.mxnet.internal.closing

/** Classifiers that a `config.json` describes. `HubModelsSlowSuite` runs real ones. */
class HubClassifierSuite extends InferSpec {
  private val photo = TestModels.flat(Color.WHITE)

  /** For a white photo from 0 to 1, the logits are the logarithms of `odds`. */
  private def classifier(odds: Seq[Double], files: (String, String)*) = model(tempDir(), files = files)(
    input("pixel_values", Seq(-1, 3, 4, 4)),
    node("GlobalAveragePool pixel_values -> pooled"),
    node("Flatten pooled -> colour"),
    floats("weight", 3, odds.size)(Seq.fill(3)(odds).flatten.map(x => (math.log(x) / 3).toFloat): _*),
    node("MatMul colour weight -> logits"),
    output("logits", Seq(-1, odds.size))
  )

  private def classify(location: String, options: ModelOptions = defaults) =
    closing(PhotoClassifier.open(location, options))(_.classify(photo))

  private def timm(keys: String, settings: String = "") =
    "config.json" -> s"""{"architecture": "resnet18", $keys, "pretrained_cfg":
      {"input_size": [3, 4, 4], "mean": [0, 0, 0], "std": [1, 1, 1]$settings}}"""

  private val fractions = defaults.withStd(255, 255, 255)

  test("the labels are id2label's, else a synset.txt's, and the scale is asked for") {
    val synset = "synset.txt" -> "one\ntwo\n"
    val config = "config.json" -> """{"id2label": {"0": "cat", "1": "dog"}}"""
    assertEquals(classify(classifier(Seq(1, 3), synset), fractions).head.label, "two")
    assertEquals(classify(classifier(Seq(1, 3), synset, config), fractions).head.label, "dog")
    assertRefused[IllegalArgumentException]("withMean")(classify(classifier(Seq(1, 3), config)))
  }

  test("problem_type says whether classes exclude each other") {
    def scores(problem: String) =
      classify(classifier(Seq(4, 16), "config.json" -> s"""{"problem_type": "$problem"}"""), fractions)
        .map(_.score)
    assertClose(scores("single_label_classification"), Seq(0.8f, 0.2f), 1e-5)
    assertClose(scores("multi_label_classification"), Seq(16f / 17, 0.8f), 1e-5)
    assertRefused[IllegalArgumentException]("regression")(scores("regression"))
  }

  test("a timm model has its own names, or ImageNet's for a thousand classes") {
    val thousand = Seq.tabulate(1000)(id => if (id == 281) 999.0 else 1)
    val best = classify(classifier(thousand, timm(""""num_classes": 1000"""))).head
    assertEquals(best.label, "tabby, tabby cat")
    assertEqualsDouble(best.score.toDouble, 0.5, 1e-5)
    val named = timm(""""label_names": ["a, \"b\"", "c]"]""")
    assertEquals(classify(classifier(Seq(3, 1), named)).map(_.label).toList, List("a, \"b\"", "c]"))
    assertEquals(classify(classifier(Seq(3, 1), timm(""""num_classes": 2"""))).head.label, "0")
  }

  test("timm's crop starts where torchvision's does") {
    def seen(width: Int, settings: String) = {
      val columns = (0 until width).map(x => new Color(x, 0, 0) -> new Rectangle(x, 0, 1, 4))
      val file = model(tempDir(), files = Seq(timm(""""num_classes": 2""", settings)))(
        input("x", Seq(1, 3, 4, 4)),
        mirror("x", "seen")
      )
      val values = closing(PhotoEmbedder.open(file, defaults.withOutput("seen")))(
        _.embed(TestModels.picture(width, 4, columns: _*))
      )
      values.take(4).map(value => math.round(value * 255)).toList
    }
    // Python rounds 1.5 and 2.5 to 2.
    for (width <- Seq(7, 8, 9)) assertEquals(seen(width, """, "crop_pct": 1"""), List(2, 3, 4, 5))
    assertEquals(
      seen(12, """, "crop_pct": 1, "crop_mode": "squash", "interpolation": "nearest""""),
      List(1, 4, 7, 10)
    )
    assertRefused[IllegalArgumentException]("border", "withSize")(seen(8, """, "crop_mode": "border""""))
    assertRefused[MXNetError]("config.json", "random")(seen(8, """, "interpolation": "random""""))
  }

  test("a ViT's preprocessor file need not name its processor") {
    val folder = new TinyNetwork("vit").save(tempDir())
    assertRefused[IllegalArgumentException]("withMean")(classify(folder))
    val expected = classify(folder, defaults.withMean(127.5, 127.5, 127.5).withStd(127.5, 127.5, 127.5))
    Files.writeString(Path.of(folder, "preprocessor_config.json"), """{"do_normalize": true, "size": 12}""")
    assertEquals(classify(folder), expected)
    assertEqualsDouble(expected.map(_.score.toDouble).sum, 1, 1e-5)
  }
}
