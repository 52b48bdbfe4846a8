package org.apache.mxnet.infer

import java.nio.file.Files

import org.apache.mxnet.{MXNetError, Shape}
import org.apache.mxnet.infer.vision.Size
import org.apache.mxnet.internal.jni.{ModelNatives, Native}
import org.apache.mxnet.infer.families.DetrFamily

/** What can be checked without the weights. `DetrSlowSuite` runs the real model. */
class DetrSuite extends InferSpec {
  import DetrSuite._

  test("photos get a short edge of 800 and a long edge of at most 1333") {
    val sizes = Seq(Size(600, 400), Size(451, 300), Size(3000, 4000), Size(1920, 1080), Size(1, 9000))
    val expected = Seq(Size(1200, 800), Size(1202, 800), Size(800, 1066), Size(1333, 750), Size(1, 1333))
    assertEquals(sizes.map(DetrFamily.PublishedSizing(_)), expected)
  }

  test("the graph gives rows for any batch size and photo shape") {
    val config = DetrConfig.parse(TinyConfig.getBytes, "config.json")
    assertEquals(config.labels, Vector("cat", "dog"))
    withTemporaries {
      val graph = new DetrGraph(config).build()
      for (input <- Seq(Shape(1, 3, 800, 1202), Shape(2, 3, 33, 1)))
        assertEquals(graph.inferShape(Map("data" -> input))._2.toSeq, Seq(Shape(input(0), 5, 6)))
    }
  }

  test("every operator of the graph has a GPU kernel") {
    val json =
      withTemporaries(new DetrGraph(DetrConfig.parse(TinyConfig.getBytes, "config.json")).build().toJson)
    val survey = JsonValue.parse(Native.call(ModelNatives.survey(json.getBytes, 0)))
    assertEquals(survey("withoutGpuKernel").arr.map(_.str).toList, Nil)
  }

  test("a folder that does not hold a usable DETR is refused") {
    val folder = tempDir()
    def open() = Detector.open(ModelSource.detr(folder), defaults)
    assertRefused[MXNetError]("config.json", "no such file")(open())
    Files.writeString(
      folder.resolve("config.json"),
      TinyConfig.replace("\"dilation\": false", "\"dilation\": true")
    )
    assertRefused[MXNetError]("config.json", "dilation is true")(open())
    Files.writeString(folder.resolve("config.json"), TinyConfig)
    assertRefused[MXNetError]("model.safetensors")(open())
    Files.writeString(folder.resolve("model.safetensors"), "version https://git-lfs.github.com/spec/v1")
    assertRefused[MXNetError]("model.safetensors")(open())
  }
}

object DetrSuite {
  val TinyConfig: String =
    """{"model_type": "detr", "backbone": "resnet50", "dilation": false, "position_embedding_type": "sine",
      | "activation_function": "relu", "d_model": 16, "num_queries": 5, "id2label": {"1": "dog", "0": "cat"},
      | "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 8,
      | "decoder_layers": 2, "decoder_attention_heads": 4, "decoder_ffn_dim": 8}""".stripMargin
}
