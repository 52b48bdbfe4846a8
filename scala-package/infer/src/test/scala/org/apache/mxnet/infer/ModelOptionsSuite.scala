package org.apache.mxnet.infer

import java.nio.file.{Files, Path}

import org.apache.mxnet.{MXNetError, Shape}
import org.apache.mxnet.infer.TestModels._
import org.apache.mxnet.internal.closing

/** An option that cannot apply is refused, and never ignored. */
class ModelOptionsSuite extends InferSpec {
  private val sized = rawPixels.withSize(4, 4)
  private def refused(words: String*)(open: => Any) = assertRefused[IllegalArgumentException](words: _*)(open)

  test("a predictor takes no option for photos or scores") {
    val source = ModelSource.prefix(linear(tempDir()))
    val misfits = Map(
      "withSize" -> defaults.withSize(2, 1),
      "withKeepAspect" -> defaults.withKeepAspect(true),
      "withMean" -> defaults.withMean(1, 2, 3),
      "withStd" -> defaults.withStd(1, 2, 3),
      "withBgr" -> defaults.withBgr(true),
      "withMaxPixels" -> defaults.withMaxPixels(9),
      "withLabels" -> defaults.withLabels(Colours),
      "withThreshold" -> defaults.withThreshold(0.5),
      "withTopK" -> defaults.withTopK(1),
      "withSoftmax" -> defaults.withSoftmax(true),
      "withForm" -> defaults.withForm("rows"),
      "withPrecision" -> defaults.withPrecision("tf32")
    )
    for ((name, options) <- misfits) {
      refused(name, "cannot apply")(Predictor.open(source, Shape(1, 2), options))
      refused(name, "cannot apply")(Predictor.open(source, linearInput(), options))
    }
    val switchedOff =
      defaults.withBgr(false).withKeepAspect(false).withSoftmax(false).withPrecision("float32")
    closing(Predictor.open(source, Shape(1, 2), switchedOff))(p =>
      assertEquals(p.predict(Vector(Array(1f, 2f))).head.toSeq, Seq(1f, 2f, 13f))
    )
  }

  test("bfloat16 runs where the processor has it, and is refused by name elsewhere") {
    val processor = Path.of("/proc/cpuinfo")
    assume(Files.exists(processor), "only Linux says what the processor has")
    def open() =
      Predictor.open(ModelSource.prefix(linear(tempDir())), Shape(1, 2), defaults.withPrecision("bfloat16"))
    if (Files.readString(processor).contains("avx512_bf16"))
      closing(open())(p => assertEquals(p.predict(Vector(Array(1f, 2f))).head.toSeq, Seq(1f, 2f, 13f)))
    else assertRefused[MXNetError]("bfloat16", "AVX-512 BF16", "AMX")(open())
  }

  test("a detector takes no softmax, and a classifier no form") {
    val (detector, classifier) = (blobDetector(tempDir()), meanColour(tempDir()))
    refused("withSoftmax", "a detector")(Detector.open(detector, sized.withSoftmax(true)))
    refused("withForm (--form)", "a classifier")(PhotoClassifier.open(classifier, sized.withForm("rows")))
    refused("'ssd'", "rows, gluon")(defaults.withForm("ssd"))
  }

  test("a grey model takes no channel order and no colours") {
    val grey = mirror(tempDir(), channels = 1)
    refused("withBgr", "grey")(PhotoClassifier.open(grey, sized.withBgr(true)))
    refused("withMean", "grey")(PhotoClassifier.open(grey, sized.withMean(10, 20, 30)))
  }

  test("a mean and std for values from 0 to 1 are refused") {
    val prefix = meanColour(tempDir())
    val fractions = sized.withMean(0.485, 0.456, 0.406)
    for (options <- Seq(fractions, fractions.withStd(0.229, 0.224, 0.225)))
      refused("multiply both by 255")(PhotoClassifier.open(prefix, options))
  }

  test("weights given as bytes have no epoch") {
    val prefix = blobDetector(tempDir())
    def bytesOf(suffix: String) = Files.readAllBytes(Path.of(prefix + suffix))
    val source = ModelSource.bytes(bytesOf("-symbol.json"), bytesOf("-0000.params"))
    refused("withEpoch", "cannot apply")(Detector.open(source, sized.withEpoch(3)))
  }

  test("another model's synset.txt is refused by name, and labels of the user's replace it") {
    val prefix = meanColour(tempDir(), Colours :+ "black")
    refused("3 classes", "synset.txt names 4", "withLabels (--labels)")(PhotoClassifier.open(prefix, sized))
    closing(PhotoClassifier.open(prefix, sized.withLabels(Seq("r", "g", "b"))))(classifier =>
      assertEquals(classifier.classify(twoBlobs).head.label, "b")
    )
  }
}
