package org.apache.mxnet.infer

import java.nio.file.Files

import com.google.gson.JsonParser
import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.families.DetrDescription
import org.apache.mxnet.infer.vision.{QueryForm, Size}
import org.apache.mxnet.internal.closing

/** DETR at a tiny size. `DetrSlowSuite` runs the real model. */
class DetrSuite extends InferSpec {
  test("photos get a short edge of 800 and a long edge of at most 1333") {
    val sizes = Seq(Size(600, 400), Size(451, 300), Size(3000, 4000), Size(1920, 1080), Size(1, 9000))
    val expected = Seq(Size(1200, 800), Size(1202, 800), Size(800, 1066), Size(1333, 750), Size(1, 1333))
    assertEquals(sizes.map(DetrDescription.DetrSizing(_)), expected)
  }

  test("a query's best class is never the last, which means no object") {
    withTemporaries {
      val logits = TestModels.array(1, 1, 3)(Seq(1.0, 2.0, 5.0).map(math.log(_).toFloat): _*)
      val boxes = TestModels.array(1, 1, 4)(0.5f, 0.4f, 0.2f, 0.6f)
      val row = QueryForm.Detr.found(Vector(logits, boxes), Size(10, 10), 0).head
      assertClose(row.toSeq, Seq(1f, 0.25f, 0.4f, 0.1f, 0.6f, 0.7f), 1e-6)
    }
  }

  test("a copy with two classes that transformers 5 saved opens, with its names or without") {
    for (names <- Seq(None, Some("""{"1": "dog", "0": "cat"}"""))) {
      val (network, folder) = (new TinyNetwork("detr"), tempDir())
      network.config.add("id2label", names.map(JsonParser.parseString).orNull)
      network.save(folder)
      val options = defaults.withSize(64, 48).withThreshold(0)
      val found = closing(Detector.open(ModelSource.detr(folder), options))(
        _.detect(checkout.resolve("examples/photos/coffee.png"))
      )
      assertEquals(found.size, 5)
      val labels = if (names.isEmpty) Seq("0", "1") else Seq("cat", "dog")
      assertEquals(found.map(_.label).toList, found.map(detection => labels(detection.classId)).toList)
    }
  }

  test("every operator of the graph has a GPU kernel") {
    val survey = withTemporaries(ModelSource.at(new TinyNetwork("detr").save(tempDir())).survey(0))
    assertEquals(JsonValue.parse(survey.json)("withoutGpuKernel").arr.map(_.str).toList, Nil)
  }

  test("a folder that does not hold a usable DETR is refused") {
    val (network, folder) = (new TinyNetwork("detr"), tempDir())
    def open() = Detector.open(ModelSource.detr(folder), defaults)
    assertRefused[MXNetError]("config.json", "no such file")(open())
    Files.writeString(folder.resolve("config.json"), network.config.toString)
    assertRefused[MXNetError]("model.safetensors")(open())
    Files.writeString(folder.resolve("model.safetensors"), "version https://git-lfs.github.com/spec/v1")
    assertRefused[MXNetError]("model.safetensors")(open())
    network.config.addProperty("position_embedding_type", "learned")
    network.save(folder)
    assertRefused[MXNetError]("config.json", "position_embedding_type is \"learned\"")(open())
  }
}
