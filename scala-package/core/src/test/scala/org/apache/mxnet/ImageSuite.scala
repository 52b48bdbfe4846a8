package org.apache.mxnet

import java.awt.image.BufferedImage
import java.io.ByteArrayInputStream
import java.nio.file.{Files, Path}
import javax.imageio.ImageIO

import scala.util.Try

class ImageSuite extends RemxSuite {
  private def fixture(name: String): Path = checkout.resolve("tests/engine/photos/fixtures").resolve(name)
  private def bytes(name: String): Array[Byte] = Files.readAllBytes(fixture(name))
  private def levels(array: NDArray): Seq[Int] = array.toArray.map(_.toInt).toSeq
  private def scoped(body: => Unit): Unit = assertNoLeak(ResourceScope.using()(body))

  /** The fixtures' picture, which is 20 by 12. */
  private def colour(x: Int, y: Int): Seq[Int] = Seq(40 + 9 * x, 220 - 15 * y, 30 + 4 * x + 6 * y)
  private def picture(xs: Range = 0 until 20, ys: Range = 0 until 12): Seq[Seq[Int]] =
    ys.flatMap(y => xs.map(colour(_, y)))

  private def pixels(image: BufferedImage): Seq[Seq[Int]] =
    for (y <- 0 until image.getHeight; x <- 0 until image.getWidth)
      yield Seq(16, 8, 0).map(image.getRGB(x, y) >> _ & 0xff)

  test("files, bytes and streams decode to RGB, BGR or grey") {
    scoped {
      val rgb = Image.imRead(fixture("alpha.png").toString)
      assertEquals((rgb.shape, rgb.dtype, levels(rgb)), (Shape(12, 20, 3), DType.UInt8, picture().flatten))
      assertEquals(levels(Image.imDecode(bytes("palette.gif"), 1, false, None)), picture().flatMap(_.reverse))
      val grey = Image.imDecode(new ByteArrayInputStream(bytes("clean.webp")), flag = 0)
      assertEquals((grey.shape, levels(grey).head), (Shape(12, 20, 1), 145))
    }
  }

  test("a result goes into out") {
    scoped {
      val out = NDArray.zeros(Shape(12, 20, 3), dtype = DType.UInt8)
      assert(Image.imDecode(bytes("clean.bmp"), 1, true, Some(out)) eq out)
      assertEquals(levels(out), picture().flatten)
    }
  }

  test("the format comes from the content, whatever the name") {
    val file = Files.copy(fixture("clean.tiff"), tempDir().resolve("my (1st) photo.JPG"))
    scoped(assertEquals(levels(Image.imRead(file.toString)), picture().flatten))
  }

  test("a JPEG is turned upright if EXIF comes first, and not behind JFIF") {
    val (start, rest) = bytes("exif-6.jpg").splitAt(2)
    val asCamerasWrite = start ++ rest.drop(2 + rest(3))
    val file = Files.write(tempDir().resolve("camera.jpg"), asCamerasWrite)
    scoped {
      assertEquals(Image.imRead(fixture("exif-6.jpg").toString).shape, Shape(20, 12, 3))
      assertEquals(Image.imRead(fixture("exif-6.png").toString).shape, Shape(20, 12, 3))
      for (photo <- Seq(Image.imRead(file.toString), Image.imDecode(asCamerasWrite, 1, true, None))) {
        assertEquals(photo.shape, Shape(12, 20, 3))
        assert(levels(photo).zip(picture().flatten).forall { case (a, b) => (a - b).abs <= 4 })
      }
    }
  }

  test("the upright decoder applies any EXIF orientation") {
    assertEquals(pixels(assertNoLeak(Image.decodeUpright(bytes("exif-6.png"), 240))), picture())
    intercept[UnreadableImageException](Image.decodeUpright(bytes("exif-6.png"), 239))
  }

  test("a missing, empty, truncated or foreign file is an error that names it") {
    val (folder, jpeg) = (tempDir(), bytes("clean.jpg"))
    val contents = Map("empty" -> Array[Byte](), "cut" -> jpeg.dropRight(40), "text" -> "hello".getBytes)
    for (
      file <- folder.resolve("missing") +: contents.toSeq.map(c => Files.write(folder.resolve(c._1), c._2))
    ) {
      val error = assertNoLeak(intercept[UnreadableImageException](Image.imRead(file.toString)))
      assert(error.getMessage.contains(file.toString), error.getMessage)
    }
    for (content <- contents.values)
      assertNoLeak(intercept[UnreadableImageException](Image.imDecode(content, 1, true, None)))
  }

  test("remx.maxPixels and remx.maxBytes refuse a photo, and the next one decodes") {
    val files = Seq(3000, 2000, 100).map { side =>
      val file = tempDir().resolve(s"$side.png")
      ImageIO.write(new BufferedImage(side, side, BufferedImage.TYPE_BYTE_BINARY), "png", file.toFile)
      file.toString
    }
    val log = ChildJvm.run(ImageSuite, Seq("-Dremx.maxPixels=5000000", "-Dremx.maxBytes=8m"), files)
    assert(log.matches(raw"(?s).*limit of 5000000 pixels.*remx\.maxBytes.*\(100,100,3\).*"), log)
  }

  test("cropping, resizing, borders and toImage") {
    scoped {
      val photo = Image.imRead(fixture("clean.png").toString)
      assertEquals(pixels(Image.toImage(Image.fixedCrop(photo, 3, 2, 5, 4))), picture(3 until 8, 2 until 6))
      assertEquals(
        levels(Image.imResize(photo, 5, 6, Some(0))),
        picture(0 until 20 by 4, 0 until 12 by 2).flatten
      )
      for (values <- Seq[Any]((1, 2, 3), Shape(1, 2, 3), List(1, 2, 3), Array(1.0, 2.0, 3.0))) {
        val framed =
          Image.copyMakeBorder(Image.fixedCrop(photo, 0, 0, 1, 1), 0, 0, 1, 0, values = Some(values))
        assertEquals(levels(framed), Seq(1, 2, 3) ++ colour(0, 0))
      }
      intercept[MXNetError](Image.fixedCrop(photo, 18, 0, 5, 4))
      assert(
        intercept[IllegalArgumentException](Image.toImage(NDArray.ones(2, 2, 3))).getMessage
          .contains("float32")
      )
    }
  }

  test("the Java form gives the same pictures") {
    scoped {
      val photo = javaapi.Image.imDecode(bytes("clean.png"))
      assertEquals(pixels(javaapi.Image.toImage(javaapi.Image.imResize(photo, 20, 12))), picture())
    }
    val canvas = new BufferedImage(40, 40, BufferedImage.TYPE_INT_RGB)
    val box = java.util.Map.of[String, Integer]("xmin", 5, "ymin", 5, "xmax", 30, "ymax", 30)
    javaapi.Image.drawBoundingBox(canvas, java.util.Collections.singletonList(box), null)
    assertNotEquals(canvas.getRGB(30, 20), canvas.getRGB(20, 20))
  }
}

object ImageSuite {
  def main(files: Array[String]): Unit = files.foreach(file => println(Try(Image.imRead(file).shape)))
}
