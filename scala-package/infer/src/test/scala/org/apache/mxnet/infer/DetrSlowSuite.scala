package org.apache.mxnet.infer

import java.awt.RenderingHints
import java.awt.image.BufferedImage
import java.nio.file.{Files, Path}
import javax.imageio.ImageIO

import org.apache.mxnet.Slow
import org.apache.mxnet.internal.closing
import org.junit.experimental.categories.Category

/**
 * Compares DETR with what PyTorch found in the photos of `../shared`, and skips if they are absent.
 * The model is the folder that `REMX_DETR` names, or else the downloaded one.
 */
@Category(Array(classOf[Slow]))
class DetrSlowSuite extends InferSpec {
  private def source = sys.env.get("REMX_DETR").fold(ModelSource.detr())(f => ModelSource.detr(Path.of(f)))

  private def check(name: String, scoreError: Double, boxError: Double)(photo: Path => Photo) = {
    val expected =
      JsonValue.parse(Files.readString(sharedFile("photos/detr-expected.json")))(name)("detections").arr
    val found = closing(Detector.open(source, defaults))(_.detect(photo(sharedFile(s"photos/$name"))))
    for (want <- expected if want("score").num > 0.95) {
      val got = found.find(_.label == want("label").str).getOrElse(fail(s"${want("label")} is not in $found"))
      assertEqualsDouble(got.score.toDouble, want("score").num, scoreError)
      assertClose(corners(got.box), want("box").arr.map(_.num.toFloat), boxError)
    }
    (found.map(_.label), expected.map(_("label").str))
  }

  for (name <- Seq("coffee.png", "chelsea.png"))
    test(s"$name gives PyTorch's detections") {
      val (got, want) = check(name, scoreError = 0.005, boxError = 0.005)(Photo.file)
      assertEquals(got, want)
    }

  test("so does a 12-megapixel JPEG") {
    check("coffee.png", scoreError = 0.05, boxError = 0.03) { file =>
      val large = new BufferedImage(4245, 2830, BufferedImage.TYPE_INT_RGB)
      val graphics = large.createGraphics()
      graphics.setRenderingHint(RenderingHints.KEY_INTERPOLATION, RenderingHints.VALUE_INTERPOLATION_BILINEAR)
      graphics.drawImage(ImageIO.read(file.toFile), 0, 0, large.getWidth, large.getHeight, null)
      Photo.encoded(TestModels.encode(large, "jpeg"))
    }
  }

  test("a smaller size gives PyTorch's answer for that size") {
    val options = defaults.withSize(480, 480).withKeepAspect(true)
    val best = closing(Detector.open(source, options))(_.detect(sharedFile("photos/chelsea.png"))).head
    // From transformers 5.17, with max_height and max_width of 480.
    assertEquals(best.label, "cat")
    assertEqualsDouble(best.score.toDouble, 0.9913, 0.005)
    assertClose(corners(best.box), Seq(0.0013f, 0.0016f, 0.8423f, 0.9842f), 0.005)
  }
}
