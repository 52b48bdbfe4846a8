package org.apache.mxnet.infer

import java.awt.Color
import java.nio.file.{Files, Path}

import org.apache.mxnet.{MXNetError, Shape, UnreadableImageException}
import org.apache.mxnet.infer.TestModels._
import org.apache.mxnet.internal.closing

class PreprocessorConfigSuite extends InferSpec {
  private val fixtures = checkout.resolve("scala-package/infer/src/test/resources/preprocessor")
  private val orange = Photo.image(flat(new Color(200, 100, 50)))

  private def beside(prefix: String, config: String): String = {
    Files.writeString(Path.of(prefix).resolveSibling("preprocessor_config.json"), config)
    prefix
  }

  /** The model's input, in NCHW order. */
  private def fed(config: String, photo: Photo, options: ModelOptions = defaults, declared: Shape = null) = {
    val prefix = beside(mirror(tempDir(), declared = declared), config)
    closing(PhotoClassifier.open(prefix, options.withSoftmax(false).withTopK(Int.MaxValue)))(
      _.classify(photo).sortBy(_.classId).map(_.score)
    )
  }

  for (line <- Files.readString(fixtures.resolve("cases.jsonl")).split("\n")) {
    val recorded = JsonValue.parse(line)
    val config = recorded("config").element.toString
    test(s"a photo is fed within a grey level of transformers under $config") {
      for (name <- Seq("wide.png", "turned.png")) {
        val expected = recorded(name).arr.map(_.num.toFloat)
        assertClose(fed(config, Photo.file(fixtures.resolve(name))), expected, recorded("level").num + 1e-4)
      }
    }
  }

  private val halving = """{"size": 1, "do_rescale": false, "image_mean": [0, 50, 50], "image_std": 2}"""

  test("the user's options come before the file, each on its own") {
    assertEquals(fed(halving, orange), Vector(100f, 25f, 0f))
    assertEquals(fed(halving, orange, defaults.withSize(2, 1)), Vector(100f, 100f, 25f, 25f, 0f, 0f))
    assertEquals(fed(halving, orange, defaults.withStd(5, 5, 5)), Vector(40f, 10f, 0f))
    assertEquals(fed("damaged", orange, rawPixels.withSize(1, 1)), Vector(200f, 100f, 50f))
  }

  test("a file that names no processor leaves to the graph and the user what it does not state") {
    assertEquals(
      fed("""{"rescale_factor": 0.5}""", orange, declared = Shape(1, 3, 1, 1)),
      Vector(100f, 50f, 25f)
    )
    assertRefused[IllegalArgumentException]("withSize (--size)")(fed("""{"rescale_factor": 0.5}""", orange))
    assertRefused[IllegalArgumentException]("withMean (--mean)")(fed("""{"size": 1}""", orange))
  }

  test("a byte-order mark, line endings, nulls and private keys make no difference") {
    val saved = "\uFEFF" + halving.replace("{", "{\r\n\"size_divisor\": null, \"_note\": [\"é\"],\r\n")
    assertEquals(fed(saved, orange), fed(halving, orange))
  }

  test("boxes in a centre crop refer to the whole photo") {
    val prefix = beside(blobDetector(tempDir()), """{"do_resize": false, "crop_size": 80}""")
    assertEquals(
      closing(Detector.open(prefix, defaults))(_.detect(twoBlobs)).map(_.box),
      Vector(BlueBox.copy(xmax = 0.75f), RedBox.copy(xmin = 0.25f))
    )
    assertRefused[IllegalArgumentException]("withKeepAspect")(
      Detector.open(prefix, defaults.withKeepAspect(true))
    )
  }

  test("a sliver that would be enlarged without bound is that photo's error") {
    assertRefused[UnreadableImageException]("1x9000")(
      fed("""{"image_processor_type": "CLIPImageProcessor"}""", Photo.image(flat(Color.RED, 1, 9000)))
    )
  }

  test("what remx cannot honour is refused by name") {
    val causes = Seq(
      """{"image_processor_type": "LevitImageProcessor"}""" -> "LevitImageProcessor",
      """{"size": 4, "size_divisor": 32, "do_thumbnail": true}""" -> "do_thumbnail, size_divisor",
      """{"size": 4, "mean": [1, 2, 3]}""" -> "support mean",
      """{"size": 4, "resample": 5}""" -> "resample is 5",
      """{"size": {"longest_edge": 4}}""" -> "size of longest_edge",
      """{"size": 4, "crop_size": 2}""" -> "short edge",
      """{"size": [4, 4], "do_center_crop": true}""" -> "no crop_size",
      """{"size": 4, "do_pad": true, "pad_size": 8}""" -> "pad_size of 8x8",
      """{"feature_extractor_type": "ViTFeatureExtractor", "crop_pct": 0.9}""" -> "crop_pct",
      """{"size": 2.5}""" -> "whole number",
      """{"size": "224x224"}""" -> "size is 224x224",
      """{"size": 4, "do_rescale": 1}""" -> "do_rescale is 1",
      """{"size": 4, "do_normalize": true}""" -> "no image_mean",
      """{"size": 4, "image_mean": [0, 0], "image_std": 1}""" -> "image_mean has 2",
      """{"size": 4, "image_mean": 0, "image_std": 0}""" -> "image_std",
      """{"size": 4, "image_mean": 123, "image_std": 58}""" -> "set do_rescale to false",
      "[1]" -> "not a JSON object",
      " " * (1 << 20) + "{}" -> "limit"
    )
    for ((config, cause) <- causes)
      assertRefused[MXNetError]("preprocessor_config.json", cause)(fed(config, orange))
  }
}
