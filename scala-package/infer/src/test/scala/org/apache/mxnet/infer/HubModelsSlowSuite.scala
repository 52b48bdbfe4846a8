package org.apache.mxnet.infer

import java.nio.charset.StandardCharsets.UTF_8

import org.apache.mxnet.Slow
import org.apache.mxnet.internal.closing
import org.junit.experimental.categories.Category

/** Downloads models from the hub, and compares them with what `make_hub_answers.py` recorded. */
@Category(Array(classOf[Slow]))
class HubModelsSlowSuite extends InferSpec {
  private val answers =
    JsonValue.parse(
      new String(closing(getClass.getResourceAsStream("/hub-answers.json"))(_.readAllBytes()), UTF_8)
    )

  private def photos = Seq("chelsea.png", "coffee.png").map(name => name -> sharedFile(s"photos/$name"))

  private def checkClasses(model: String)(open: => PhotoClassifier): Unit = {
    val files = photos
    closing(open) { classifier =>
      for ((name, file) <- files) {
        val (got, want) = (classifier.classify(file), answers(model)(name).arr)
        println(
          s"$model, $name: scores differ by ${got.zip(want).map(p => (p._1.score - p._2("score").num).abs).max}"
        )
        assertEquals(got.map(_.label).toList, want.map(_("label").str).toList)
        assertClose(got.map(_.score), want.map(_("score").num.toFloat), 0.01)
      }
    }
  }

  private def checkEmbeddings(model: String)(open: => PhotoEmbedder): Unit = {
    def dot(a: Seq[Double], b: Seq[Double]) = a.zip(b).map(pair => pair._1 * pair._2).sum
    val files = photos
    closing(open) { embedder =>
      for ((name, file) <- files) {
        val (got, want) = (embedder.embed(file).toVector.map(_.toDouble), answers(model)(name).arr.map(_.num))
        val cosine = dot(got, want) / math.sqrt(dot(got, got) * dot(want, want))
        println(s"$model, $name: the cosine is $cosine")
        assertEquals(got.size, want.size)
        assert(cosine > 0.999)
      }
    }
  }

  for (model <- Seq("google/vit-base-patch16-224", "microsoft/resnet-50", "timm/resnet18.a1_in1k"))
    test(s"$model gives Python's top five")(checkClasses(model)(PhotoClassifier.open(s"hf://$model")))

  test("DINOv2 gives Python's embedding") {
    checkEmbeddings("facebook/dinov2-small")(PhotoEmbedder.open("hf://facebook/dinov2-small"))
  }

  test("the default models are ResNet-50 and DINOv2") {
    checkClasses("microsoft/resnet-50")(PhotoClassifier.openDefault())
    checkEmbeddings("facebook/dinov2-small")(PhotoEmbedder.openDefault())
  }
}
