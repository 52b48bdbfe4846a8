package org.apache.mxnet.module

import java.nio.file.{Files, Paths}

import org.apache.mxnet.Networks._
import org.apache.mxnet._
import org.apache.mxnet.io.NDArrayIter
import org.apache.mxnet.optimizer.{Adam, SGD}

class TrainingSuite extends ScopedSuite {
  private def hidden(): Symbol =
    Symbol.api.tanh(
      Some(Symbol.api.FullyConnected(Some(Symbol.Variable("data")), num_hidden = 8, name = "a")),
      name = "h"
    )

  private def head(input: Symbol): Symbol =
    Symbol.api.SoftmaxOutput(
      Some(Symbol.api.FullyConnected(Some(input), num_hidden = 2, name = "b")),
      name = "softmax"
    )

  private def xor(labelName: String = "softmax_label"): DataIter = {
    val (points, labels) = (matrix(4)(0, 0, 0, 1, 1, 0, 1, 1), vector(0, 1, 1, 0))
    new NDArrayIter(Vector(points), Vector(labels), 4, labelName = labelName)
  }

  private def start(): Map[String, NDArray] =
    Map("a_weight" -> Shape(8, 2), "a_bias" -> Shape(8), "b_weight" -> Shape(2, 8), "b_bias" -> Shape(2))
      .map { case (name, shape) =>
        (
          name,
          NDArray.array(Array.tabulate(shape.product)(i => math.sin(i * 1.7 + name.length).toFloat), shape)
        )
      }

  private def adam(): Optimizer = new Adam(0.05f, lrScheduler = new FactorScheduler(2, 0.9f))

  private def trained(
      module: BaseModule with AutoCloseable,
      epochs: Int,
      options: FitParams = new FitParams,
      data: DataIter = xor()
  ) =
    try {
      module.fit(data, None, epochs, options.setArgParams(start()).setOptimizer(adam()))
      module.getParams._1.map { case (name, array) => (name, array.copy()) }
    } finally module.close()

  private def assertClose(got: Map[String, NDArray], wanted: Map[String, NDArray]): Unit = {
    assertEquals(got.keySet, wanted.keySet)
    for (name <- got.keys; (a, b) <- values(got(name)).zip(values(wanted(name))))
      assertEqualsFloat(a, b, 1e-5f, name)
  }

  test("a step of SGD subtracts the mean gradient, and fixed weights stay") {
    val module = new Module(
      Symbol.api.LinearRegressionOutput(Some(linear()), name = "softmax"),
      fixedParamNames = Some(Set("fc_bias"))
    )
    module.bind(Vector(DataDesc("data", Shape(1, 2))), inputsNeedGrad = true)
    module.setParams(linearParams(), null)
    module.initOptimizer(optimizer = new SGD(1f, wd = 0f))
    // The outputs are (13, 27), and the loss divides their errors (2, 4) by their number.
    module.forwardBackward(new DataBatch(Vector(matrix(1)(1, 1)), Vector(matrix(1)(11, 23)), null, 0))
    module.update()
    assertValues(module.getInputGradsMerged().head, 7, 10)
    assertValues(module.getParams._1("fc_weight"), 0, 1, 1, 2)
    assertValues(module.getParams._1("fc_bias"), 10, 20)
    module.forward(new DataBatch(Vector(matrix(1)(1, 1)), null, null, 0))
    assertMentions(intercept[IllegalArgumentException](module.backward()), "softmax_label")
    module.close()
  }

  test("several contexts, a chain and an iterator's own label name train as one module does") {
    val wanted = trained(new Module(head(hidden())), 5)
    val contexts = Array.tabulate(3)(Context.cpu)
    assertClose(
      trained(new Module(head(hidden()), contexts = contexts, workLoadList = Some(Vector(1f, 2f, 1f))), 5),
      wanted
    )
    assertClose(trained(new Module(head(hidden())), 5, data = xor("label")), wanted)
    val chain = new SequentialModule()
      .add(new Module(hidden(), labelNames = null, contexts = contexts))
      .add(new Module(head(Symbol.Variable("data"))), "take_labels" -> true, "auto_wiring" -> true)
    assertClose(trained(chain, 5), wanted)
  }

  test("a batch is split along its layout's batch axis") {
    val graph = Symbol.api.relu(Some(Symbol.Variable("data")), attr = Map("__layout__" -> "TNC"))
    val module = new Module(graph, labelNames = null, contexts = Array(Context.cpu(0), Context.cpu(1)))
    val data = counting(3, 8, 7) + 1f
    module.bind(Vector(DataDesc("data", data.shape, layout = "TNC")), inputsNeedGrad = true)
    module.initParams()
    module.forward(new DataBatch(Vector(data), null, null, 0))
    module.backward(Array(data))
    assertEquals(module.getOutputs().head.map(_.shape).toList, List.fill(2)(Shape(3, 4, 7)))
    assertEquals((module.getOutputsMerged().head, module.getInputGradsMerged().head), (data, data))
    module.close()
  }

  test("a run that resumes from a checkpoint ends exactly as one that never stopped") {
    val (prefix, module) = (tempDir().resolve("net").toString, new Module(head(hidden())))
    val saving =
      new FitParams().setEpochEndCallback((epoch, _, _, _) => module.saveCheckpoint(prefix, epoch + 1, true))
    val wanted = trained(module, 9, saving)
    assertEquals(trained(Module.loadCheckpoint(prefix, 6, true), 9, new FitParams().setBeginEpoch(6)), wanted)

    val other = Module.loadCheckpoint(prefix, 6, true)
    other.bind(xor().provideDataDesc)
    assertMentions(
      intercept[IllegalArgumentException](other.initOptimizer(optimizer = new SGD(momentum = 0.9f))),
      "0006.states"
    )
    other.initOptimizer(optimizer = adam())
    val file = Paths.get(s"$prefix-0006.states")
    Files.write(file, Files.readAllBytes(file).dropRight(9))
    assertMentions(
      intercept[MXNetError](other.loadOptimizerStates(file.toString)),
      "0006.states",
      "truncated"
    )
    other.close()
  }

  test("buckets share their weights and their optimizer's state") {
    val graph = Symbol.api.MakeLoss(
      Some(
        Symbol.api.sum(
          Some(Symbol.broadcast_mul()(Symbol.Variable("data"), Symbol.Variable("w", shape = Shape(1)))())
        )
      )
    )
    val module = new BucketingModule(_ => (graph, Vector("data"), Vector.empty[String]), "3")
    module.bind(Vector(DataDesc("data", Shape(1, 3))))
    module.setParams(Map("w" -> vector(0)), null)
    module.initOptimizer(optimizer = new SGD(1f, momentum = 0.5f))
    for (length <- Seq(2, 3, 2)) ResourceScope.using() {
      module.forwardBackward(new DataBatch(Vector(NDArray.ones(1, length)), null, null, 0, length.toString))
      module.update()
    }
    assertValues(module.getParams._1("w"), -2 - 4 - 4)
    module.close()
  }

  test("FeedForward learns, and leaves the arrays that it was given alone") {
    val (initial, store) = (start() - "b_bias", KVStore.create())
    var calls = Vector.empty[(Int, Int)]
    val model = FeedForward
      .newBuilder(head(hidden()))
      .setArgParams(initial)
      .setNumEpoch(30)
      .setEpochSize(2)
      .setOptimizer(new Adam(0.1f))
      .setKVStore(store)
      .setTrainData(xor())
      .setEvalData(xor())
      .setBatchEndCallback((epoch, batch, _) => calls :+= ((epoch, batch)))
      .build()
    assertValues(NDArray.argmax_channel(model.predict(xor()).head), 0, 1, 1, 0)
    assertEquals((initial, calls.take(3)), (start() - "b_bias", Vector((0, 1), (0, 2), (1, 1))))
    val bias = vector(0, 0)
    store.pull("b_bias", bias)
    assertEquals(bias, model.getArgParams("b_bias"))
    model.dispose()
  }

  test("a monitor sees outputs, gradients and arguments in every second batch") {
    val (module, monitor, data) = (new Module(head(hidden())), new Monitor(2, NDArray.sum(_).head), xor())
    module.bind(data.provideDataDesc, Some(data.provideLabelDesc))
    module.setParams(start(), null)
    module.installMonitor(monitor)
    val batch = data.next()
    val seen = Vector.fill(2) {
      monitor.tic()
      module.forwardBackward(batch)
      monitor.toc().map { case (_, name, value) => (name, value.toFloat) }.toMap
    }
    assertEqualsFloat(seen(0)("softmax_output"), 4f, 1e-5f)
    assertEquals((seen(0)("data"), seen(1).size), (4f, 0))
    assertEquals(
      Seq("a_", "h_", "softmax").map(prefix => seen(0).keys.count(_.startsWith(prefix))),
      Seq(6, 2, 4)
    )
    module.close()
  }
}
