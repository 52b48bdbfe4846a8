package org.apache.mxnet.infer

import java.nio.file.{Files, Path}
import java.util.concurrent.{ExecutionException, FutureTask}

import org.apache.mxnet.{DType, DataDesc, MXNetError, NDArray, Shape}
import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.infer.OnnxModels._
import org.apache.mxnet.infer.TestModels.array
import org.apache.mxnet.internal.closing

/** Every kind of model by its location, on named arrays. */
class ModelSourceSuite extends InferSpec {
  private def assertComputes(source: ModelSource): Unit = assertNoLeak(withTemporaries {
    closing(Predictor.open(source, defaults)) { predictor =>
      val two = NDArray.array(Array(2f), Shape())
      val outputs = predictor.run(Map("y" -> two, "x" -> array(2, 2)(1, 2, 3, 4)))
      assertEquals(
        outputs.toList.map { case (name, values) => name -> values.toArray.toList },
        List("sum" -> List[Float](11, 22, 13, 24), "product" -> List[Float](2, 4, 6, 8))
      )
    }
  })

  test("an ONNX model opens by its file, by its folder, in the hub's layout and from memory") {
    val (folder, repository) = (tempDir(), tempDir())
    val file = arithmetic(folder.resolve("sums.onnx"))
    val nested = arithmetic(repository.resolve("onnx/model.onnx"))
    Files.writeString(repository.resolve("config.json"), """{"model_type": "bert"}""")
    Seq(file, folder.toString, nested, repository.toString).map(ModelSource.at).foreach(assertComputes)

    val files = ModelSource.at(nested).filesOnDisk(0).filter(entry => Files.exists(entry._2))
    assertEquals(files.keySet, Set("onnx/model.onnx", "onnx/shift.data", "config.json"))
    assertComputes(
      ModelSource.fromFiles("sums", files.map { case (name, path) => name -> Files.readAllBytes(path) })
    )
  }

  test("a predictor tells its inputs and outputs, and refuses other names") {
    closing(Predictor.open(arithmetic(tempDir().resolve("sums.onnx")))) { predictor =>
      assertEquals(predictor.inputs.toList, List(DataDesc("x", Shape(-1, 2)), DataDesc("y", Shape())))
      assertEquals(predictor.getOutputs.asScala.toList, List("sum", "product").map(DataDesc(_, Shape(-1, 2))))
      withTemporaries {
        val lacking = Map("x" -> array(1, 2)(1, 2))
        assertRefused[IllegalArgumentException]("x, y", "got x")(predictor.run(lacking))
        val misshapen = Map("x" -> array(1, 3)(1, 2, 3), "y" -> NDArray.array(Array(2f), Shape()))
        assertRefused[MXNetError]("input 'x'", "(1,3)")(predictor.run(misshapen.asJava))
      }
    }
  }

  test("a checkpoint runs on named arrays too") {
    val prefix = TestModels.linear(tempDir())
    for (location <- Seq(prefix, s"$prefix-symbol.json", Path.of(prefix).getParent.toString))
      withTemporaries {
        closing(Predictor.open(location)) { named =>
          assertEquals(
            named.inputs.map(input => (input.name, input.dtype)).toList,
            List("data" -> DType.Float32)
          )
          val data = NDArray.ones(1, TestModels.linearWeights("fc_weight").shape(1))
          val want = closing(Predictor.open(ModelSource.prefix(prefix), data.shape, defaults))(
            _.predictWithNDArray(Vector(data))
          )
          assertEquals(named.run(Map("data" -> data)).values.head.toArray.toList, want.head.toArray.toList)
        }
      }
  }

  for ((name, output) <- Seq("detr" -> "pred_boxes", "vit" -> "logits"))
    test(s"the safetensors of $name give PyTorch's $output") {
      val network = new TinyNetwork(name)
      withTemporaries(closing(Predictor.open(network.save(tempDir()))) { predictor =>
        val got = predictor.run(Map("pixel_values" -> network.photo))(output)
        assertClose(got.toArray.toSeq, network.expected(output), 2e-4)
      })
    }

  test("what is no model is refused, with what to do") {
    def open(location: Any) = Predictor.open(location.toString)
    val folder = tempDir()
    assertRefused[MXNetError]("no such file", "hf://microsoft/resnet-50")(open("microsoft/resnet-50"))
    assertRefused[IllegalArgumentException]("hf://owner/name")(open("hf://resnet"))
    assertRefused[MXNetError]("holds neither")(open(folder))
    Files.writeString(folder.resolve("config.json"), """{"model_type": "swin"}""")
    assertRefused[MXNetError]("'swin'", "optimum-cli export onnx")(open(folder))
    assertRefused[MXNetError]("is no model")(open(folder.resolve("config.json")))
    Seq("a.onnx", "b.onnx").foreach(name => arithmetic(folder.resolve(name)))
    assertRefused[MXNetError]("a.onnx, b.onnx")(open(folder))
    val strange = save(folder.resolve("c.onnx"))(
      input("x", Nil),
      node("Frob x -> y"),
      node("Nicate y -> z"),
      output("z", Nil)
    )
    assertRefused[MXNetError]("Frob", "Nicate")(open(strange))
  }

  test("an interrupt ends an endless loop, and the model stays usable") {
    val body = graph(
      input("turn", Nil, Int64),
      input("goes", Nil, Bool),
      input("before", Seq(1)),
      node("Identity goes -> still"),
      node("Neg before -> after"),
      output("still", Nil, Bool),
      output("after", Seq(1))
    )
    val file = save(tempDir().resolve("loop.onnx"))(
      input("turns", Seq(1), Int64),
      input("x", Seq(1)),
      node("Loop turns _ x -> y", "body" -> body),
      output("y", Seq(1))
    )
    closing(Predictor.open(file)) { predictor =>
      def run(turns: Float) =
        withTemporaries(predictor.run(Map("turns" -> array(1)(turns), "x" -> array(1)(5)))("y").toScalar)
      val endless = new FutureTask[Float](() => run(1e15f))
      val thread = new Thread(endless)
      thread.start()
      thread.interrupt()
      assert(intercept[ExecutionException](endless.get()).getCause.getMessage.contains("interrupted"))
      assertEquals(run(3), -5f)
    }
  }
}
