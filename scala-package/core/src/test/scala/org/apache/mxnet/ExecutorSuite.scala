package org.apache.mxnet

import org.apache.mxnet.Networks._

class ExecutorSuite extends ScopedSuite {
  private val cpu = Context.cpu()

  private def bound(rows: Int): Executor = {
    val executor = linear().simpleBind(cpu, shapeDict = Map("data" -> Shape(rows, 2)))
    executor.copyParamsFrom(linearParams())
    executor
  }

  test("outputs exist before forward, which sees every write and refills them") {
    val executor = bound(1)
    val output = executor.outputs(0)
    assertValues(output, 0, 0)
    executor.forward(false, "data" -> matrix(1)(1, 1))
    assertValues(output, 13, 27)
    executor.argDict("fc_weight") *= 2f
    executor.argDict("data").set(Array(1f, 0f))
    executor.forward()
    assertValues(output, 12, 26)
  }

  test("bind takes arrays in order or by name, and uses those very arrays") {
    val (data, params) = (matrix(1)(1, 1), linearParams())
    val ordered = linear().bind(cpu, Seq(data, params("fc_weight"), params("fc_bias")))
    val named = linear().bind(Context.cpu(1), params + ("data" -> data), Map.empty[String, NDArray])
    data.set(0f)
    for (executor <- Seq(ordered, named)) {
      executor.forward()
      assertValues(executor.outputs(0), 10, 20)
      assert(executor.argDict("data") eq data)
    }
    assertEquals(named.outputs(0).context, Context.cpu(1))
  }

  test("auxiliary states are bound and read") {
    val net = Symbol.api.BatchNorm(Some(Symbol.Variable("x")), eps = Some(0.0), name = "n")
    val args = Seq(matrix(1)(5, 5), vector(1, 1), vector(0, 1))
    val aux = Map("n_moving_mean" -> vector(1, 3), "n_moving_var" -> vector(4, 1))
    val executor = net.bind(cpu, args, Map.empty[String, NDArray], "null", aux, null, null)
    executor.forward()
    assertValues(executor.outputs(0), 2, 3)
    assertMentions(intercept[IllegalArgumentException](net.bind(cpu, args)), "n_moving_mean")
  }

  test("an output whose shape depends on the data follows it, and stays in its scope") {
    val selection = contrib.Symbol._contrib_boolean_mask()(Symbol.Variable("rows"), Symbol.Variable("mask"))()
    val executor = (selection + 1).bind(cpu, Seq(vector(1, 2, 3), vector(1, 0, 1)))
    ResourceScope.using()(executor.forward())
    assertValues(executor.outputs(0), 2, 4)
    executor.forward(false, "mask" -> vector(0, 1, 0))
    assertValues(executor.outputs(0), 3)
  }

  test("simpleBind follows the types of the inputs") {
    val executor = linear().simpleBind(cpu, "null", IndexedSeq(DataDesc("data", Shape(1, 2), DType.Float64)))
    assertEquals(
      (executor.argDict("fc_bias").dtype, executor.outputs(0).dtype),
      (DType.Float64, DType.Float64)
    )
    assert(executor.debugStr.contains("fc_output: (1,2) float64"))
  }

  test("what is missing or does not fit is named, and nothing is copied") {
    assertMentions(intercept[IllegalArgumentException](linear().bind(cpu, linearParams())), "data")
    assertMentions(
      intercept[IllegalArgumentException](linear().simpleBind(cpu, "null", Map[String, Shape]())),
      "data"
    )
    assertMentions(
      intercept[IllegalArgumentException](linear().simpleBind(cpu, "writ", Map[String, Shape]())),
      "writ"
    )
    assertMentions(
      intercept[MXNetError](linear().bind(cpu, linearParams() + ("data" -> matrix(1)(1, 2, 3)))),
      "fc"
    )
    val executor = bound(1)
    val bias = "fc_bias" -> vector(0, 0)
    assertMentions(
      intercept[MXNetError](executor.copyParamsFrom(Map(bias, "data" -> vector(1)))),
      "data",
      "(1,2)"
    )
    assertMentions(
      intercept[IllegalArgumentException](executor.copyParamsFrom(Map(bias, "w" -> vector(1)))),
      "w"
    )
    assertValues(executor.argDict("fc_bias"), 10, 20)
    executor.copyParamsFrom(Map(bias, "w" -> vector(1)), true)
    assertValues(executor.argDict("fc_bias"), 0, 0)
  }

  test("reshape shares the weights, grows only when allowed, and outlives the original") {
    val executor = bound(2)
    val smaller = executor.reshape(kwargs = Map("data" -> Shape(1, 2)))
    val more = Map("data" -> Shape(3, 2))
    assertMentions(intercept[IllegalArgumentException](executor.reshape(kwargs = more)), "allowUpSizing")
    val narrower = Map("data" -> Shape(2, 1))
    assertMentions(intercept[IllegalArgumentException](executor.reshape(kwargs = narrower)), "fc_weight")
    val larger = executor.reshape(allowUpSizing = true, kwargs = more)
    executor.argDict("data").set(1f)
    executor.argDict("fc_bias").set(0f)
    executor.dispose()
    smaller.forward()
    assertValues(smaller.outputs(0), 3, 7)
    larger.forward(false, "data" -> matrix(3)(1, 0, 0, 1, 0, 0))
    assertValues(larger.outputs(0), 1, 3, 2, 4, 0, 0)
  }

  test("an executor returned from a scope takes its arrays along, and an output outlives its executor") {
    val executor = ResourceScope.using()(bound(1))
    executor.forward(false, "data" -> matrix(1)(1, 1))
    assertValues(executor.outputs(0), 13, 27)
    val output = ResourceScope.using() {
      val inner = bound(1)
      inner.forward()
      inner.outputs(0)
    }
    assertValues(output, 10, 20)
  }

  test("dispose frees what the executor made, and nothing that it was given") {
    val (net, args) = (linear(), linearParams() + ("data" -> matrix(1)(1, 1)))
    assertNoLeak {
      val executor = net.simpleBind(cpu, "write", Map("data" -> Shape(1, 2)))
      assertEquals(executor.gradDict.size, 3)
      executor.dispose()
      intercept[IllegalStateException](executor.forward())
      net.bind(cpu, args).dispose()
    }
    assertValues(args("data"), 1, 1)
  }
}
