package org.apache.mxnet.infer

import java.nio.file.{Files, Path}

import org.apache.mxnet.Slow
import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.internal.closing
import org.junit.experimental.categories.Category

/** Real exports in the folder that `REMX_ONNX_CASES` names, against what their own Python pipelines found. */
@Category(Array(classOf[Slow]))
class OnnxDetectorsSlowSuite extends InferSpec {
  private val root = sys.env.get("REMX_ONNX_CASES").filter(_.nonEmpty).map(Path.of(_))

  private val cases = for {
    folder <- root.toVector.flatMap(all => closing(Files.list(all))(_.iterator.asScala.toVector)).sorted
    file = folder.resolve("case.json") if Files.exists(file)
    json = JsonValue.parse(Files.readString(file)) if json.element.getAsJsonObject.has("detections")
  } yield folder -> json("detections")

  for ((folder, expected) <- cases)
    test(s"${folder.getFileName} finds what Python finds") {
      val (photo, threshold) = (sharedFile(s"photos/${expected("photo").str}"), expected("threshold").num)
      val found = closing(Detector.open(folder.toString, defaults.withThreshold(threshold)))(_.detect(photo))
      val errors = expected("objects").arr.map { want =>
        val box = want("box").arr.map(_.num.max(0).min(1))
        val namesakes = found.filter(_.label == want("label").str)
        assert(namesakes.nonEmpty, s"$want is not in $found")
        namesakes
          .map(got =>
            ((got.score - want("score").num).abs, corners(got.box).zip(box).map(p => (p._1 - p._2).abs).max)
          )
          .minBy(error => error._1 + error._2)
      }
      val (scoreError, boxError) = (errors.map(_._1).max, errors.map(_._2).max)
      println(
        s"${folder.getFileName}: ${found.size} of ${errors.size}, scores within $scoreError, boxes $boxError"
      )
      assertEquals(found.size, errors.size)
      assert(scoreError < 0.01 && boxError < 0.005)
    }

  test("torchvision's SSDLite needs no options") {
    assume(root.isDefined, "REMX_ONNX_CASES is not set")
    val (model, photo) = (root.get.resolve("ssdlite").toString, sharedFile("photos/coffee.png"))
    def detect(options: ModelOptions) =
      closing(Detector.open(model, options.withThreshold(0)))(_.detect(photo))
    val found = detect(defaults)
    assertEquals(found.size, 100)
    assertEquals(found, detect(defaults.withSize(320, 320).withStd(255, 255, 255).withForm("torchvision")))
  }
}
