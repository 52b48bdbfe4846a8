package org.apache.mxnet.infer

import java.awt.{Color, Rectangle}
import java.awt.image.BufferedImage
import java.nio.file.{Files, Path}

import org.apache.mxnet._
import org.apache.mxnet.infer.TestModels._
import org.apache.mxnet.internal.closing

/** The classes that MXNet has, with the answers that it gives. */
class ClassifierSuite extends InferSpec {
  private def withMeanColour[A](use: ImageClassifier => A): A =
    closing(new ImageClassifier(meanColour(tempDir()), imageInput(1, 3, 4, 4)))(use)

  test("without topK classes keep their order; with it they descend, ties in order") {
    closing(new Classifier(linear(tempDir()), linearInput())) { classifier =>
      assertNoLeak {
        assertEquals(classifier.classify(Vector(Array(2f, 1f))), Vector("x" -> 2f, "y" -> 1f, "sum" -> 13f))
        assertEquals(classifier.classify(Vector(Array(1.0, 1.0)), Some(2)), Vector("sum" -> 12.0, "x" -> 1.0))
        val rows =
          closing(array(2, 2)(1, 2, -20, 5))(batch => classifier.classifyWithNDArray(Vector(batch), Some(1)))
        assertEquals(rows, Vector(Vector("sum" -> 13f), Vector("y" -> 5f)))
      }
    }
  }

  test("synset.txt must exist and name every class") {
    val prefix = meanColour(tempDir(), labels = Seq("red", "green"))
    assertRefused[IllegalArgumentException]("synset.txt", "3 classes", "names 2") {
      new Classifier(prefix, imageInput(1, 3, 4, 4))
    }
    Files.delete(Path.of(prefix).resolveSibling("synset.txt"))
    assertRefused[IllegalArgumentException]("synset.txt", "no such file")(
      new Classifier(prefix, imageInput(1, 3, 4, 4))
    )
  }

  test("synset.txt may have a byte-order mark, CRLF and blank lines at its end") {
    val prefix = meanColour(tempDir(), labels = Seq("\uFEFFn01 red, ruby\r", "grün\r", "blue\r", "\r", " "))
    closing(new ImageClassifier(prefix, imageInput(1, 3, 4, 4))) { classifier =>
      assertEquals(
        classifier.classifyImage(flat(Color.RED)).head.map(_._1),
        Vector("n01 red, ruby", "grün", "blue")
      )
    }
  }

  test("images are fed as red, green and blue from 0 to 255, over black") {
    def image(kind: Int, samples: Int*) = {
      val result = new BufferedImage(1, 1, kind)
      result.getRaster.setPixel(0, 0, samples.toArray)
      result
    }
    val images = Seq(
      image(BufferedImage.TYPE_3BYTE_BGR, 200, 100, 50),
      image(BufferedImage.TYPE_BYTE_GRAY, 100),
      image(BufferedImage.TYPE_4BYTE_ABGR, 200, 100, 50, 128),
      image(BufferedImage.TYPE_4BYTE_ABGR, 200, 100, 50, 0)
    )
    withMeanColour { classifier =>
      assertNoLeak {
        val fed = classifier.classifyImageBatch(images).map(_.map(_._2.toInt))
        assertEquals(
          fed,
          Vector(Vector(200, 100, 50), Vector(100, 100, 100), Vector(100, 50, 25), Vector(0, 0, 0))
        )
      }
    }
  }

  test("images are stretched by nearest neighbour") {
    val ramp = picture(7, 1, (0 until 7).map(x => new Color(x, 0, 0) -> new Rectangle(x, 0, 1, 1)): _*)
    for (width <- Seq(3, 10)) withTemporaries {
      val pixels = ImageClassifier.bufferedImageToPixels(
        ImageClassifier.reshapeImage(ramp, width, 1),
        Shape(3, 1, width)
      )
      assertEquals(
        pixels.toArray.take(width).map(_.toInt).toSeq,
        (0 until width).map(x => ((x + 0.5) * 7 / width).toInt)
      )
    }
  }

  test("no image, a null image and a layout without pixels are refused") {
    withMeanColour { classifier =>
      assertRefused[IllegalArgumentException]("no image")(classifier.classifyImageBatch(Nil))
      assertRefused[IllegalArgumentException]("null")(classifier.classifyImage(null))
    }
    val prefix = linear(tempDir())
    assertRefused[IllegalArgumentException]("NCHW")(new ImageClassifier(prefix, linearInput()))
  }

  for (gluon <- Seq(false, true); channelsLast <- Seq(false, true))
    test(s"ObjectDetector gives fractions (three outputs: $gluon, NHWC: $channelsLast)") {
      val input = if (channelsLast) imageInput(1, 16, 32, 3) else imageInput(1, 3, 16, 32)
      def plain(images: IndexedSeq[IndexedSeq[(String, Array[Float])]]) =
        images.map(_.map { case (label, values) => label -> values.toSeq })
      val red = "red" -> (BlobScores(0) +: corners(RedBox))
      val blue = "blue" -> (BlobScores(2) +: corners(BlueBox))
      closing(new ObjectDetector(blobDetector(tempDir(), gluon, channelsLast), input)) { detector =>
        assertNoLeak {
          assertEquals(plain(detector.imageObjectDetect(twoBlobs)), Vector(Vector(red, blue)))
          val batch = detector.imageBatchObjectDetect(Seq(flat(Color.BLACK), twoBlobs), Some(1))
          assertEquals(plain(batch), Vector(Vector.empty, Vector(blue)))
        }
      }
    }

  test("ObjectDetector refuses a classifier, and too few labels") {
    val (classifier, detector) = (meanColour(tempDir()), blobDetector(tempDir(), labels = Seq("red")))
    assertRefused[IllegalArgumentException]("not a detector", "(1,3)")(
      new ObjectDetector(classifier, imageInput(1, 3, 4, 4))
    )
    assertRefused[IllegalArgumentException]("3 classes", "names 1")(
      new ObjectDetector(detector, imageInput(1, 3, 4, 4))
    )
  }
}
