package org.apache.mxnet.infer

import java.awt.{Color, Rectangle}
import java.io.{ByteArrayInputStream, ByteArrayOutputStream, ObjectInputStream, ObjectOutputStream}
import java.net.URLClassLoader
import java.nio.ByteBuffer
import java.nio.file.{Files, Path}
import java.util.zip.CRC32

import org.apache.mxnet._
import org.apache.mxnet.infer.TestModels._
import org.apache.mxnet.internal.closing

class DetectorSuite extends InferSpec {
  private val small = defaults.withSize(32, 16)
  private val red = Detection("red", 0, BlobScores(0), RedBox)
  private val blue = Detection("blue", 2, BlobScores(2), BlueBox)

  private def withDetector[A](options: ModelOptions = small)(use: Detector => A): A =
    closing(Detector.open(blobDetector(tempDir()), options))(use)

  private def found(source: ModelSource, options: ModelOptions) =
    closing(Detector.open(source, options))(_.detect(twoBlobs).toVector)

  for (gluon <- Seq(false, true); channelsLast <- Seq(false, true); keepAspect <- Seq(false, true))
    test(
      s"boxes are fractions of the photo (three outputs: $gluon, NHWC: $channelsLast, letterbox: $keepAspect)"
    ) {
      val source = ModelSource.prefix(blobDetector(tempDir(), gluon, channelsLast))
      assertNoLeak(
        assertEquals(found(source, defaults.withSize(32, 64).withKeepAspect(keepAspect)), Vector(blue, red))
      )
    }

  test("a file, its bytes and its image give the same answer") {
    val file = Files.write(tempDir().resolve("café au lait.JPG"), encode(twoBlobs))
    withDetector() { detector =>
      for (
        answer <- Seq(detector.detect(file), detector.detect(encode(twoBlobs)), detector.detect(twoBlobs))
      ) {
        assertEquals(answer.toVector, Vector(blue, red))
        assertEquals((answer.width, answer.height), (160, 80))
      }
    }
  }

  test("a box converts to pixels") {
    assertEquals(RedBox.toPixels(160, 80), new Rectangle(20, 20, 40, 40))
  }

  test("the threshold, topK and labels choose and name what is kept") {
    val source = ModelSource.prefix(blobDetector(tempDir(), labels = Nil))
    assertEquals(found(source, small).map(_.label), Vector("2", "0"))
    assertEquals(found(source, small.withThreshold(0.7).withLabels(Colours)), Vector(blue))
    assertEquals(found(source, small.withTopK(1).withLabels(Colours)), Vector(blue))
    assertEquals(found(source, small.withThreshold(0.8)), Vector.empty)
  }

  test("a model opens from the class path, with its labels") {
    val root = tempDir()
    blobDetector(Files.createDirectory(root.resolve("models")))
    val former = Thread.currentThread.getContextClassLoader
    closing(new URLClassLoader(Array(root.toUri.toURL))) { loader =>
      Thread.currentThread.setContextClassLoader(loader)
      try assertEquals(found(ModelSource.resource("/models/model"), small), Vector(blue, red))
      finally Thread.currentThread.setContextClassLoader(former)
    }
    assertRefused[MXNetError]("models/model-symbol.json")(found(ModelSource.resource("models/model"), small))
  }

  test("sources, options and results survive serialization") {
    def copyOf[A](value: A): A = {
      val bytes = new ByteArrayOutputStream
      closing(new ObjectOutputStream(bytes))(_.writeObject(value))
      new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray)).readObject().asInstanceOf[A]
    }
    val prefix = blobDetector(tempDir())
    def bytesOf(suffix: String) = Files.readAllBytes(Path.of(prefix + suffix))
    val source = ModelSource.bytes(bytesOf("-symbol.json"), bytesOf("-0000.params"))
    val options = small.withLabels(Colours)
    assertEquals(copyOf(options), options)
    assertNotEquals(options, small)
    assertEquals(
      copyOf(closing(Detector.open(copyOf(source), options))(_.detect(twoBlobs))).toVector,
      Vector(blue, red)
    )
  }

  test("bad options are refused, with their values") {
    assertRefused[IllegalArgumentException]("50")(defaults.withThreshold(50))
    assertRefused[IllegalArgumentException]("NaN")(defaults.withThreshold(Double.NaN))
    assertRefused[IllegalArgumentException]("0x3")(defaults.withSize(0, 3))
    assertRefused[IllegalArgumentException]("1.0,0.0,1.0")(defaults.withStd(1, 0, 1))
    assertRefused[IllegalArgumentException]("-1")(defaults.withThreads(-1))
  }

  test("a model that is no detector, takes no photo or has too few labels is refused when it opens") {
    val (classifier, tabular, detector) =
      (meanColour(tempDir()), linear(tempDir()), blobDetector(tempDir(), gluon = true))
    assertRefused[IllegalArgumentException]("not a detector", classifier)(
      Detector.open(classifier, small.withStd(1, 1, 1))
    )
    assertRefused[MXNetError]("cannot take a 32x16 photo")(Detector.open(tabular, small.withStd(1, 1, 1)))
    assertRefused[IllegalArgumentException]("3 classes", "names 2")(
      Detector.open(detector, small.withLabels(Seq("a", "b")))
    )
  }

  for (threads <- Seq(1, 2)) {
    test(s"bad photos in a batch fail by name, and the others still run ($threads threads)") {
      val folder = tempDir()
      def file(name: String, bytes: Array[Byte]) = Photo.file(Files.write(folder.resolve(name), bytes))
      val jpeg = encode(twoBlobs, "jpeg")
      val bad = Seq(
        Photo.file(folder.resolve("missing.png")),
        Photo.file(folder),
        file("empty.png", Array.empty),
        file("cut.png", encode(twoBlobs).dropRight(40)),
        file("cut.jpg", jpeg.dropRight(jpeg.length / 5)),
        file("notes.png", "not a photo".getBytes),
        Photo.encoded(null),
        Photo.bgr(new Array[Byte](5), 2, 1, 3)
      )
      withDetector(small.withThreads(threads)) { detector =>
        assertNoLeak {
          val results = detector.detectAll(bad.flatMap(Seq(_, Photo.image(twoBlobs))))
          for ((photo, pair) <- bad.zip(results.grouped(2).toSeq)) {
            assert(intercept[UnreadableImageException](pair(0).get).getMessage.startsWith(photo.name))
            assertEquals(pair(1).get.toVector, Vector(blue, red))
          }
        }
      }
    }

    test(s"a batch that is cut short leaks nothing ($threads threads)") {
      val detector = Detector.open(blobDetector(tempDir()), small.withThreads(threads))
      def photos = Iterator.continually(Photo.image(twoBlobs))
      assertRefused[ArithmeticException]("stop")(
        detector.detectEach(photos)((_, _) => throw new ArithmeticException("stop"))
      )
      detector.close()
      assertRefused[IllegalStateException]()(detector.detectAll(Seq.fill(3)(photos.next())))
    }
  }

  test("a photo past the pixel limit is refused from its header") {
    val huge = ByteBuffer.wrap(encode(twoBlobs)).putInt(16, 20000).putInt(20, 10001)
    val checksum = new CRC32
    checksum.update(huge.array, 12, 17)
    huge.putInt(29, checksum.getValue.toInt)
    withDetector()(d =>
      assertRefused[UnreadableImageException]("20000x10001", "200000000")(d.detect(huge.array))
    )
    withDetector(small.withMaxPixels(12799)) { detector =>
      assertRefused[UnreadableImageException]("160x80", "12799")(detector.detect(encode(twoBlobs)))
      assertRefused[UnreadableImageException]("160x80", "12799")(detector.detect(twoBlobs))
    }
  }

  test("a detector leaves nothing in the caller's scope, and outlives it") {
    val prefix = blobDetector(tempDir())
    val detector = closing(new ResourceScope) { scope =>
      val opened = Detector.open(prefix, small)
      opened.detect(twoBlobs)
      assert(scope.isEmpty)
      opened
    }
    closing(detector)(d =>
      assertEquals(Threads.inParallel(8)(_ => d.detect(twoBlobs).toVector).distinct, Seq(Vector(blue, red)))
    )
  }

  test("drawing outlines each box on a copy of the photo") {
    val photo = picture(320, 320, Color.RED -> new Rectangle(80, 80, 160, 160))
    val before = encode(photo).toSeq
    val detections = withDetector()(_.detect(photo))
    for (form <- Seq(Photo.image(photo), Photo.encoded(encode(photo)))) {
      val drawn = detections.draw(form)
      def changed(x: Int, y: Int) = drawn.getRGB(x, y) != photo.getRGB(x, y)
      assert((77 to 83).exists(changed(_, 200)) && (237 to 243).exists(changed(200, _)))
      assert(!changed(160, 160) && !changed(10, 310))
    }
    assertEquals(encode(photo).toSeq, before)
  }
}
