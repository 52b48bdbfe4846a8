package org.apache.mxnet.infer

import java.awt.Color

import org.apache.mxnet.Symbol
import org.apache.mxnet.infer.FixedOutputs._
import org.apache.mxnet.infer.OnnxModels._
import org.apache.mxnet.internal.closing

class PhotoEmbedderSuite extends InferSpec {
  private val photo = TestModels.flat(new Color(10, 20, 30), 12, 12)
  private val small = rawPixels.withSize(12, 12)

  private def embed(location: String, options: ModelOptions) =
    closing(PhotoEmbedder.open(location, options))(_.embed(photo)).toSeq

  private def meanColour(name: String, more: Message*) = model(tempDir())(
    input("x", Seq(-1, 3, -1, -1)),
    graph(more: _*),
    node("GlobalAveragePool x -> pooled"),
    node(s"Flatten pooled -> $name"),
    output(name, Seq(-1, 3))
  )

  test("the pooled output is found by its name, among others or alone") {
    for (file <- Seq(meanColour("pooler_output", mirror("x", "last_hidden_state")), meanColour("embedding")))
      assertClose(embed(file, small), Seq(10f, 20f, 30f), 1e-4)
  }

  test("a built-in classifier gives what its head is fed") {
    val folder = new TinyNetwork("resnet").save(tempDir())
    val options = rawPixels.withSize(64, 64)
    val (pooled, cells) = (embed(folder, options), embed(folder, options.withOutput("last_hidden_state")))
    assertClose(pooled, cells.grouped(4).map(_.sum / 4).toSeq, 1e-4 * pooled.max)
  }

  test("DINOv2's export without a pooled output gives its first token") {
    def tokens(modelType: String) =
      model(tempDir(), files = Seq("config.json" -> s"""{"model_type": "$modelType"}"""))(
        input("pixel_values", Seq(1, 3, 12, 12)),
        fixed("last_hidden_state", 1, 2, 2)(1, 2, 3, 4)
      )
    assertEquals(embed(tokens("dinov2"), small), Seq(1f, 2f))
    assertRefused[IllegalArgumentException]("withOutput")(embed(tokens("swin"), small))
  }

  test("a checkpoint's layer is asked for, and goes by either of its names") {
    val prefix = TestModels.save(tempDir(), Seq("a", "b")) {
      val pool = Map[String, Any]("global_pool" -> true, "pool_type" -> "avg", "kernel" -> "(1,1)")
      val pooled = Symbol.Pooling("pool")()(pool + ("data" -> Symbol.Variable("data")))
      TestModels.op("softmax", TestModels.op("Flatten", pooled)())() -> Map.empty
    }
    assertRefused[IllegalArgumentException]("withOutput", "pool_output")(embed(prefix, small))
    assertRefused[IllegalArgumentException]("'poll'", "pool_output")(embed(prefix, small.withOutput("poll")))
    for (name <- Seq("pool", "pool_output"))
      assertClose(embed(prefix, small.withOutput(name)), Seq(10f, 20f, 30f), 1e-4)
  }

  test("an unreadable photo fails alone, and nothing stays allocated") {
    val file = meanColour("pooler_output")
    assertNoLeak {
      val photos = Seq(Photo.encoded(Array[Byte](1)), Photo.image(photo))
      val results = closing(PhotoEmbedder.open(file, small))(_.embedAll(photos))
      assertEquals(results.map(_.toOption.map(_.length)).toList, List(None, Some(3)))
    }
  }

  test("options of the other tasks are refused, and they refuse a layer") {
    val file = meanColour("pooler_output")
    assertRefused[IllegalArgumentException]("withTopK", "an embedder")(embed(file, small.withTopK(1)))
    assertRefused[IllegalArgumentException]("withOutput")(
      PhotoClassifier.open(file, small.withOutput("pooled"))
    )
    assertRefused[IllegalArgumentException]("withOutput")(Detector.open(file, small.withOutput("pooled")))
  }
}
