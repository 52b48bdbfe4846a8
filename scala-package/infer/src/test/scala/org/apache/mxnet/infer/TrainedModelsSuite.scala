package org.apache.mxnet.infer

import org.apache.mxnet.ChildJvm
import org.apache.mxnet.internal.closing

/** Published checkpoints against MXNet 1.9.1's outputs. They lie in `../shared`; without it, these skip. */
class TrainedModelsSuite extends InferSpec {
  for (isa <- Seq("portable", "avx2", "avx512", "neon"))
    test(s"every trained checkpoint matches through Predictor with $isa") {
      val parent = sharedFile("checkpoints/trained")
      val printed = ChildJvm.run(CheckpointCase, Seq(s"-Dremx.isa=$isa"), Seq(parent.toString))
      assume(!printed.contains(CheckpointCase.NoSuchIsa), s"this processor does not have $isa")
      val expected = CheckpointCase.foldersIn(parent).map(folder => s"${folder.getFileName}: matches")
      assertEquals(expected.size, 13)
      assertEquals(printed.trim.split("\n").toSeq, expected)
    }

  private def faceMask(file: String) = sharedFile(s"checkpoints/trained/ssd_face_mask/$file")
  private def prefix = faceMask("synset.txt").resolveSibling("model").toString
  private val face = Seq(0.832f, 0.356f, 0.119f, 0.543f, 0.336f)

  test("both ways in find the bare face") {
    closing(Detector.open(prefix, defaults.withSize(260, 260))) { detector =>
      val found = detector.detect(faceMask("image-0.png"))
      assertEquals(found.map(_.label), Vector("no mask"))
      assertClose(found.head.score +: corners(found.head.box), face, 0.001)
      assertEquals(
        detector.detect(faceMask("image-1.png")).map(_.label).sorted,
        Vector("mask", "no mask", "no mask")
      )
    }
    closing(new ObjectDetector(prefix, TestModels.imageInput(1, 3, 260, 260))) { detector =>
      val image = ImageClassifier.loadImageFromFile(faceMask("image-0.png").toString)
      val (label, values) = detector.imageObjectDetect(image, Some(1)).head.head
      assertEquals(label, "no mask")
      assertClose(values.toSeq, face, 0.001)
    }
  }

  test("an SSD's classes are counted when it opens") {
    val model = prefix
    assertRefused[IllegalArgumentException]("2 classes", "names 1") {
      Detector.open(model, defaults.withSize(260, 260).withLabels(Seq("mask")))
    }
    assertRefused[IllegalArgumentException]("2 classes", "names 3", "leave out 'background'") {
      Detector.open(model, defaults.withSize(260, 260).withLabels(Seq("background", "mask", "no mask")))
    }
  }

  private def trained(name: String) = sharedFile(s"checkpoints/trained/$name").resolve("model").toString
  private def cat = sharedFile("checkpoints/photos/chelsea.png")

  test("a size or a pixel scale that a model does not state is asked for") {
    val (ssd, cifar, lenet) = (prefix, trained("cifar_resnet20_v1"), trained("lenet_module"))
    assertRefused[IllegalArgumentException]("withSize (--size)")(Detector.open(ssd, defaults))
    assertRefused[IllegalArgumentException]("withMean (--mean)")(
      PhotoClassifier.open(cifar, defaults.withSize(32, 32))
    )
    assertRefused[IllegalArgumentException]("28x28 to 31x31")(PhotoClassifier.open(lenet, rawPixels))
  }

  test("trained classifiers give probabilities, whatever their graphs end in") {
    val cifar = defaults.withSize(32, 32).withMean(125.3, 123.0, 113.9).withStd(51.6, 50.8, 51.3)
    val cases = Seq(
      ("cifar_resnet20_v1", cifar, 10),
      ("mnist_mlp", defaults.withStd(255, 255, 255), 10),
      ("mtcnn_det2", defaults.withSize(24, 24).withMean(127.5, 127.5, 127.5).withStd(128, 128, 128), 2)
    )
    for ((name, options, classes) <- cases) {
      val found = closing(PhotoClassifier.open(trained(name), options.withTopK(100)))(_.classify(cat))
      assertEquals(found.size, classes, name)
      assertClose(Seq(found.map(_.score).sum), Seq(1f), 1e-5)
    }
  }
}
