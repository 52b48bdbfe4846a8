package org.apache.mxnet.module

import java.nio.file.Files

import org.apache.mxnet.Networks._
import org.apache.mxnet._
import org.apache.mxnet.io.NDArrayIter

class ModuleSuite extends ScopedSuite {
  private val oneRow = IndexedSeq(DataDesc("data", Shape(1, 2)))

  private def batch(data: NDArray): DataBatch = new DataBatch(IndexedSeq(data), null, null, 0)

  private def threeRows(): NDArrayIter =
    new NDArrayIter(IndexedSeq(matrix(3)(1, 0, 0, 1, 0, 0)), IndexedSeq(vector(11, 12, 0)), 2)

  private def ready(): Module = {
    val module = new Module(linear())
    module.bind(oneRow)
    module.setParams(linearParams(), Map.empty)
    module
  }

  private def checkpoint(params: Map[String, NDArray] = linearParams()): String = {
    val prefix = tempDir().resolve("net").toString
    Model.saveCheckpoint(
      prefix,
      7,
      Symbol.api.LinearRegressionOutput(Some(linear()), name = "loss"),
      params,
      Map.empty
    )
    prefix
  }

  test("predict returns copies at any batch size, while forward refills the outputs") {
    val module = ready()
    val first = module.predict(batch(matrix(1)(1, 1))).head
    val output = module.getOutputsMerged().head
    module.forward(batch(matrix(1)(0, 0)))
    assertValues(first, 13, 27)
    assertValues(output, 10, 20)
    assertValues(module.predict(batch(matrix(2)(1, 0, 0, 1))).head, 11, 23, 12, 24)
    assertEquals(module.outputShapes.head, "fc_output" -> Shape(2, 2))
    module.close()
  }

  test("a module bound with the defaults drops values in forward, but not in predict") {
    val module = new Module(Symbol.api.Dropout(Some(Symbol.Variable("data"))))
    module.bind(oneRow)
    module.initParams()
    val input = batch(matrix(1)(3, 4))
    module.forward(input)
    assert(values(module.getOutputsMerged().head).forall(Set(0f, 6f, 8f)))
    assertValues(module.predict(input).head, 3, 4)
    module.close()
  }

  test("a null map leaves no parameter at zero") {
    val module = new Module(Symbol.api.BatchNorm(Some(Symbol.Variable("data")), name = "n"))
    module.bind(oneRow)
    val weights = Map("n_gamma" -> vector(1, 1), "n_beta" -> vector(0, 0))
    assertMentions(intercept[IllegalArgumentException](module.setParams(weights, null)), "n_moving_mean")
    module.close()
  }

  test("a checkpoint that cannot be written leaves the graph of earlier epochs") {
    val prefix = checkpoint()
    val freed = vector(1)
    freed.dispose()
    intercept[IllegalStateException](Model.saveCheckpoint(prefix, 8, linear(), Map("w" -> freed), Map.empty))
    assertEquals(Model.loadCheckpoint(prefix, 7)._1.listOutputs().toSeq, Seq("loss_output"))
  }

  test("predicting over an iterator drops the padding, and scoring sees each batch") {
    val module = ready()
    assertValues(module.predict(threeRows()).head, 11, 23, 12, 24, 10, 20)
    assertEquals(module.predictEveryBatch(threeRows(), numBatch = 1).map(_.head.shape).mkString, "(2,2)")
    val hits = new EvalMetric("hits") {
      def update(labels: IndexedSeq[NDArray], preds: IndexedSeq[NDArray]): Unit =
        for ((label, row) <- values(labels.head).zip(values(preds.head).grouped(2).toVector)) {
          numInst += 1
          if (label == row.head) sumMetric += 1
        }
    }
    assertEquals(module.score(threeRows(), hits).get._2.head, 0.75f)
    module.close()
  }

  test("a checkpoint predicts without a value for its label, and saves again") {
    val module = Module.loadCheckpoint(checkpoint(), 7)
    module.bind(oneRow, forTraining = false)
    assertValues(module.predict(batch(matrix(1)(1, 1))).head, 13, 27)
    val prefix = tempDir().resolve("again").toString
    module.saveCheckpoint(prefix, 12)
    assertEquals(NDArray.load2Map(s"$prefix-0012.params").keySet, Set("arg:fc_weight", "arg:fc_bias"))
    assertEquals(Model.loadCheckpoint(prefix, 12)._2, linearParams())
    module.close()
  }

  test("a missing or misshapen parameter is named, and a bad batch leaves the module working") {
    val lacking = Module.loadCheckpoint(checkpoint(linearParams() - "fc_bias"), 7)
    assertMentions(intercept[IllegalArgumentException](lacking.bind(oneRow)), "fc_bias")
    lacking.close()
    val module = ready()
    assertMentions(
      intercept[IllegalArgumentException](module.setParams(linearParams() - "fc_bias", null)),
      "fc_bias"
    )
    val misshapen = Map("fc_bias" -> vector(0, 0), "fc_weight" -> vector(1))
    assertMentions(intercept[MXNetError](module.setParams(misshapen, null)), "fc_weight")
    assertMentions(intercept[MXNetError](module.predict(batch(matrix(1)(1, 2, 3)))), "fc")
    assertValues(module.predict(batch(matrix(1)(1, 1))).head, 13, 27)
    module.close()
  }

  test("an initializer fills what is missing, and a shared module sees the same parameters") {
    val (module, twin) = (new Module(linear()), new Module.Builder(linear()).build())
    assertMentions(intercept[IllegalArgumentException](module.initParams()), "bind")
    module.bind(oneRow)
    module.initParams(argParams = linearParams() - "fc_bias", allowMissing = true)
    twin.bind(oneRow, sharedModule = Some(module))
    assertValues(twin.predict(batch(matrix(1)(1, 1))).head, 3, 7)
    intercept[IllegalArgumentException](
      module.setParams(Map("bias" -> vector(1, 1)), null, allowMissing = true)
    )
    module.setParams(Map("fc_bias" -> vector(1, 1)), null, allowMissing = true)
    module.close()
    assertValues(twin.predict(batch(matrix(1)(1, 1))).head, 4, 8)
    twin.close()
  }

  test("params files load, unless their keys are not a checkpoint's") {
    val (module, file) = (ready(), tempDir().resolve("p").toString)
    module.saveParams(file)
    module.initParams(forceInit = true)
    module.loadParams(file)
    assertEquals(module.getParams._1, linearParams())
    NDArray.save(file, linearParams())
    assertMentions(intercept[java.io.IOException](module.loadParams(file)), "arg:")
    module.close()
  }

  test("models made and first used in a scope work after it, and leave nothing when closed") {
    assertNoLeak {
      val (module, feedForward) = ResourceScope.using() {
        val models = (ready(), new FeedForward(linear(), argParams = linearParams()))
        models._1.predict(threeRows())
        models._2.predict(threeRows())
        models
      }
      ResourceScope.using() {
        assertValues(module.predict(batch(matrix(1)(1, 1))).head, 13, 27)
        assertValues(feedForward.predict(threeRows(), 1).head, 11, 23, 12, 24)
        assertEquals(module.getSymbol.listOutputs().mkString, "fc_output")
      }
      module.close()
      feedForward.dispose()
      intercept[IllegalStateException](module.getOutputs())
    }
  }

  test("FeedForward loads, serializes and generates its graph") {
    val loaded = FeedForward.load(checkpoint(), 7)
    val generator: SymbolGenerator = _ => linear()
    val builder = FeedForward.newBuilder(generator).setArgParams(linearParams())
    for (model <- Seq(FeedForward.deserialize(loaded.serialize()), loaded, builder.setup())) {
      assertValues(model.predict(threeRows()).head, 11, 23, 12, 24, 10, 20)
      assertEquals(model.getArgParams, linearParams())
      model.dispose()
    }
    assertMentions(intercept[IllegalArgumentException](builder.build()), "setTrainData")
  }

  for (name <- Seq("lenet_2015", "lenet_module", "linear_regression", "mtcnn_det1", "reshape_softmax"))
    test(s"the published checkpoint $name gives MXNet's outputs") {
      val folder = sharedFile(s"checkpoints/trained/$name")
      val facts =
        com.google.gson.JsonParser.parseString(Files.readString(folder.resolve("case.json"))).getAsJsonObject
      val (rtol, atol) = (facts.get("rtol").getAsDouble, facts.get("atol").getAsDouble)
      val (names, inputs) = NDArray.load(s"$folder/inputs.params")
      val module = Module.loadCheckpoint(s"$folder/model", 0, dataNames = names.toVector)
      module.bind(names.toVector.zip(inputs).map { case (name, input) => DataDesc(name, input.shape) })
      val outputs = module.predict(new DataBatch(inputs.toVector, null, null, 0))
      val expected = NDArray.load2Array(s"$folder/expected.params").toVector
      assertEquals(outputs.map(_.shape).toVector, expected.map(_.shape))
      for ((got, want) <- outputs.flatMap(_.toFloat64Array).zip(expected.flatMap(_.toFloat64Array)))
        assertEqualsDouble(got, want, atol + rtol * math.abs(want))
      module.close()
    }
}
