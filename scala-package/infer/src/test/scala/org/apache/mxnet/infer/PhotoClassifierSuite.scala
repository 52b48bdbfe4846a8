package org.apache.mxnet.infer

import java.awt.{Color, Rectangle, Transparency}
import java.awt.color.ColorSpace
import java.awt.image.{BufferedImage, ComponentColorModel, DataBuffer}
import java.nio.file.Files
import javax.imageio.ImageIO

import org.apache.mxnet.Shape
import org.apache.mxnet.infer.TestModels._
import org.apache.mxnet.internal.closing

class PhotoClassifierSuite extends InferSpec {
  private val orange = Photo.image(flat(new Color(200, 100, 50)))
  private val onePixel = rawPixels.withSize(1, 1)

  /** The model's input, in NCHW order. */
  private def fed(photo: Photo, options: ModelOptions, prefix: String = mirror(tempDir())): Seq[Float] =
    closing(PhotoClassifier.open(prefix, options.withSoftmax(false).withTopK(Int.MaxValue)))(
      _.classify(photo).sortBy(_.classId).map(_.score)
    )

  test("classes come best first, with their labels") {
    val prefix = meanColour(tempDir())
    val teal = Photo.image(flat(new Color(0, 2, 1)))
    def classes(options: ModelOptions) =
      closing(PhotoClassifier.open(prefix, options))(_.classifyAll(Seq(teal)).head.get)
    assertEquals(
      classes(onePixel.withSoftmax(false).withTopK(2)).toVector,
      Vector(Classification("green", 1, 2), Classification("blue", 2, 1))
    )
    assertClose(
      classes(onePixel.withThreshold(0.1)).map(_.score),
      Seq(0.66524f, 0.24473f),
      1e-5
    )
  }

  test("a detector, or too few labels, is refused") {
    val (detector, classifier) = (blobDetector(tempDir()), meanColour(tempDir(), Seq("red")))
    assertRefused[IllegalArgumentException]("not a classifier")(PhotoClassifier.open(detector, onePixel))
    assertRefused[IllegalArgumentException]("3 classes", "names 1")(
      PhotoClassifier.open(classifier, onePixel)
    )
  }

  test("the mean and std are given as red, green, blue in either channel order") {
    val options = onePixel.withMean(100, 50, 0).withStd(2, 5, 10)
    assertEquals(fed(orange, options), Seq(50f, 10f, 5f))
    assertEquals(fed(orange, options.withBgr(true)), Seq(5f, 10f, 50f))
  }

  test("the layout, the channels and a declared size are read from the graph") {
    val halves = Photo.image(picture(2, 1, new Color(1, 2, 3) -> new Rectangle(1, 1)))
    assertEquals(
      fed(halves, rawPixels.withSize(2, 1), mirror(tempDir(), channelsLast = true)),
      Seq[Float](1, 0, 2, 0, 3, 0)
    )
    assertEquals(fed(orange, rawPixels.withSize(2, 2), mirror(tempDir(), channels = 1)), Seq.fill(4)(124f))
    assertEquals(
      fed(halves, rawPixels, mirror(tempDir(), declared = Shape(1, 3, 1, 2))),
      Seq[Float](1, 0, 2, 0, 3, 0)
    )
  }

  test("resizing is bilinear") {
    val halves = Photo.image(picture(2, 1, new Color(200, 0, 0) -> new Rectangle(1, 1)))
    assertClose(fed(halves, rawPixels.withSize(4, 1)).take(4), Seq(200f, 150f, 50f, 0f), 1)
  }

  test("raw pixels are grey, BGR or BGRA") {
    def raw(values: Int*) = fed(Photo.bgr(values.map(_.toByte).toArray, 1, 1, values.size), onePixel)
    assertEquals(
      Seq(raw(200), raw(50, 100, 200), raw(50, 100, 200, 0)),
      Seq(Seq(200f, 200f, 200f), Seq(200f, 100f, 50f), Seq(200f, 100f, 50f))
    )
  }

  private def fixture(name: String) = checkout.resolve(s"tests/engine/photos/fixtures/$name")
  private val thumbnail = rawPixels.withSize(6, 4)

  // Lossy files and palettes differ from the clean photo by a few levels.
  private val forms = Seq(
    ("alpha.png", "clean.png", 0),
    ("16-bit.png", "clean.png", 0),
    ("palette.png", "clean.png", 0),
    ("grey-alpha.png", "grey.png", 0),
    ("clean.webp", "clean.png", 0),
    ("clean.tiff", "clean.png", 0),
    ("exif-6.png", "clean.png", 1),
    ("exif-6.jpg", "clean.jpg", 3),
    ("progressive.jpg", "clean.jpg", 3),
    ("cmyk.jpg", "clean.jpg", 3)
  )
  for ((form, clean, levels) <- forms)
    test(s"$form gives the answer of $clean") {
      assertClose(
        fed(Photo.file(fixture(form)), thumbnail),
        fed(Photo.file(fixture(clean)), thumbnail),
        levels.toDouble
      )
    }

  for (
    name <- Seq(
      "clean.png",
      "grey.png",
      "grey-alpha.png",
      "alpha.png",
      "16-bit.png",
      "palette.png",
      "cmyk.tiff"
    )
  )
    test(s"the BufferedImage of $name gives the answer of its bytes") {
      val image = Photo.image(ImageIO.read(fixture(name).toFile))
      assertClose(fed(image, thumbnail), fed(Photo.encoded(Files.readAllBytes(fixture(name))), thumbnail), 1)
    }

  private def onePixelOf(space: Int, dataType: Int, premultiplied: Boolean, samples: Double*): Photo = {
    val colours = ColorSpace.getInstance(space)
    val hasAlpha = samples.size > colours.getNumComponents
    val model = new ComponentColorModel(colours, hasAlpha, premultiplied, Transparency.TRANSLUCENT, dataType)
    val raster = model.createCompatibleWritableRaster(1, 1)
    raster.setPixel(0, 0, samples.toArray)
    Photo.image(new BufferedImage(model, raster, premultiplied, null))
  }

  test("a grey BufferedImage has its level, whatever the type and range of its samples") {
    val levelsOf102 = Seq(
      DataBuffer.TYPE_FLOAT -> 0.4,
      DataBuffer.TYPE_DOUBLE -> 0.4,
      DataBuffer.TYPE_FLOAT -> 102.0,
      DataBuffer.TYPE_SHORT -> 0.4 * 32767,
      DataBuffer.TYPE_USHORT -> 0.4 * 65535,
      DataBuffer.TYPE_INT -> 102.0,
      DataBuffer.TYPE_INT -> 0.4 * 4294967295.0
    )
    for ((dataType, sample) <- levelsOf102) {
      val photo = onePixelOf(ColorSpace.CS_GRAY, dataType, premultiplied = false, sample)
      assertEquals(fed(photo, onePixel), Seq(102f, 102f, 102f), s"$sample of type $dataType")
    }
  }

  test("a BufferedImage's premultiplied alpha is undone, and its floats are clipped") {
    val grey = onePixelOf(ColorSpace.CS_GRAY, DataBuffer.TYPE_BYTE, premultiplied = true, 40, 51)
    assertEquals(fed(grey, onePixel), Seq(200f, 200f, 200f))
    val bright = onePixelOf(ColorSpace.CS_sRGB, DataBuffer.TYPE_FLOAT, premultiplied = false, 1.5, 0.4, -0.1)
    assertEquals(fed(bright, onePixel), Seq(255f, 102f, 0f))
  }

  test("a part of a BufferedImage is read as that part") {
    val whole = ImageIO.read(new java.io.ByteArrayInputStream(encode(twoBlobs)))
    assertEquals(fed(Photo.image(whole.getSubimage(20, 20, 40, 40)), onePixel), Seq(255f, 0f, 0f))
  }
}
