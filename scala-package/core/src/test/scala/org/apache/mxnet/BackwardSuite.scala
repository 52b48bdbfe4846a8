package org.apache.mxnet

import scala.collection.mutable

import org.apache.mxnet.Networks._

class BackwardSuite extends ScopedSuite {
  private val cpu = Context.cpu()

  private def regression(): Symbol = Symbol.api.LinearRegressionOutput(Some(linear()), name = "loss")

  test("each argument's gradient is written, added or left alone") {
    val args = linearParams() + ("data" -> matrix(1)(1, 2))
    val grads = args.map { case (name, array) => (name, NDArray.ones(array.shape)) }
    val executor =
      linear().bind(cpu, args, grads, Map("data" -> "write", "fc_weight" -> "add"), Nil, null, null)
    for (isTrain <- Seq(true, false)) {
      executor.forward(isTrain)
      executor.backward(matrix(1)(1, 10))
    }
    assertValues(grads("data"), 31, 42)
    assertValues(grads("fc_weight"), 3, 5, 21, 41)
    assertValues(grads("fc_bias"), 1, 1)
    assertMentions(intercept[MXNetError](executor.backward()), "output 0")
    val misfit = Map("fc_bias" -> vector(0))
    assertMentions(intercept[MXNetError](linear().bind(cpu, args, misfit)), "fc_bias", "(2)", "(1)")
  }

  test("a loop that is written by hand learns") {
    val executor = regression().simpleBind(cpu, shapeDict = Map("data" -> Shape(3, 2)))
    assert(executor.gradDict("data") == null && executor.gradDict("loss_label") == null)
    executor.argDict("data").set(Array(1f, 0f, 0f, 1f, 0f, 0f))
    executor.argDict("loss_label").set(Array(11f, 23f, 12f, 24f, 10f, 20f))
    for (_ <- 1 to 200) ResourceScope.using() {
      executor.forward(true)
      executor.backward()
      for ((name, grad) <- executor.gradDict if grad != null) executor.argDict(name) -= grad * 0.5f
    }
    executor.forward(false, "data" -> matrix(3)(1, 1, 2, 0, 0, 0))
    assertEquals(executor.outputs(0).toArray.map(math.round).toSeq, Seq(13, 27, 12, 26, 10, 20))
  }

  test("training drops what a seed decides, and updates the moving statistics") {
    val normalised = Symbol.api.BatchNorm(Some(Symbol.Variable("x")), momentum = Some(0.5f), name = "n")
    val executor = Symbol.api.Dropout(Some(normalised)).simpleBind(cpu, "null", Map("x" -> Shape(64, 1)))
    executor.argDict("x").set(Array.tabulate(64)(i => 2f + 4 * (i % 2)))
    def drawn(seed: Int): Seq[Float] = {
      Random.seed(seed)
      executor.forward(true)
      executor.outputs(0).toArray.toSeq
    }
    val first = drawn(1)
    assertValues(executor.auxDict("n_moving_mean"), 2)
    assertEquals(first.map(value => math.round(value)).toSet, Set(-2, 0, 2))
    assertEquals(drawn(1), first)
    assertNotEquals(drawn(2), first)
    executor.forward()
    assertValues(executor.auxDict("n_moving_mean"), 3.5f)
    assert(!executor.outputs(0).toArray.contains(0f))
  }

  test(
    "asking for gradients that operators lack names them, but a binding with the defaults still predicts"
  ) {
    val net = Symbol.api.linalg_inverse(Some(Symbol.api.linalg_potrf(Some(Symbol.Variable("x")))))
    val shapes = Map("x" -> Shape(1, 1))
    assertMentions(intercept[MXNetError](net.simpleBind(cpu, "write", shapes)), "potrf", "inverse")
    val executor = net.simpleBind(cpu, shapeDict = shapes)
    executor.forward(false, "x" -> matrix(1)(4))
    assertValues(executor.outputs(0), 0.5f)
    assertMentions(intercept[MXNetError](executor.forward(true)), "potrf", "inverse")
  }

  test("a reshaped executor shares the gradients of the weights") {
    for (looksFirst <- Seq(true, false)) {
      val executor = linear().simpleBind(cpu, "write", Map("data" -> Shape(2, 2)))
      if (looksFirst) assertValues(executor.gradDict("fc_bias"), 0, 0)
      val smaller = executor.reshape(kwargs = Map("data" -> Shape(1, 2)))
      smaller.forward(true)
      smaller.backward(matrix(1)(3, 4))
      assertValues(executor.gradDict("fc_bias"), 3, 4)
    }
  }

  test("a monitor sees each node's outputs and its inputs' gradients") {
    val executor = regression().simpleBind(cpu, "write", Map("data" -> Shape(1, 2)))
    executor.copyParamsFrom(linearParams())
    val seen = mutable.LinkedHashMap.empty[String, NDArray]
    executor.setMonitorCallback((name: String, handle: Long) => seen(name) = NDArray.wrap(handle))
    executor.forward()
    assertEquals(seen.keys.toSeq, Seq("fc_output", "loss_output"))
    assertValues(seen("fc_output"), 10, 20)
    executor.backward()
    val inputs = Set(
      "fc_backward_data",
      "fc_backward_weight",
      "fc_backward_bias",
      "loss_backward_data",
      "loss_backward_label"
    )
    assertEquals(seen.keys.drop(2).toSet, inputs)
    assertValues(seen("fc_backward_bias"), 5, 10)
    assertValues(executor.gradDict("fc_bias"), 5, 10)
  }

  test("dispose frees an executor that has trained") {
    val net = regression()
    assertNoLeak {
      val executor = net.simpleBind(cpu, "add", Map("data" -> Shape(100, 2)))
      executor.forward(true)
      executor.backward()
      executor.reshape(partialShaping = true, kwargs = Map("data" -> Shape(1, 2))).dispose()
      executor.dispose()
    }
  }
}
