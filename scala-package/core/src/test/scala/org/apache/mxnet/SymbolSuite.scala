package org.apache.mxnet

import org.apache.mxnet.Networks._
import org.apache.mxnet.SymbolConversions._

class SymbolSuite extends ScopedSuite {
  private def convolutional(): Symbol = {
    val data = Symbol.Variable("data")
    val conv =
      Symbol.Convolution()()(Map("data" -> data, "kernel" -> "(3,3)", "num_filter" -> 4, "no_bias" -> true))
    val norm = Symbol.BatchNorm("norm")(conv)()
    Symbol.api.SoftmaxOutput(Some(Symbol.api.FullyConnected(Some(norm), num_hidden = 5)), name = "softmax")
  }

  private def run(symbol: Symbol, args: (String, NDArray)*): NDArray = {
    val executor = symbol.bind(Context.cpu(), args.toMap)
    executor.forward()
    executor.outputs(0)
  }

  test("inputs that are left out become variables, named after their node") {
    val net = convolutional()
    assertEquals(
      net.listArguments().mkString(" "),
      "data convolution0_weight norm_gamma norm_beta fullyconnected0_weight fullyconnected0_bias softmax_label"
    )
    assertEquals(net.listAuxiliaryStates().mkString(" "), "norm_moving_mean norm_moving_var")
    assertEquals(net.listOutputs().mkString(" "), "softmax_output")
  }

  test("a name manager counts on its own thread, and is restored after a failure") {
    val outer = NameManager.current
    intercept[IllegalStateException](new NameManager().withScope(throw new IllegalStateException))
    assert(NameManager.current eq outer)
    val elsewhere = java.util.concurrent.CompletableFuture.supplyAsync(() => NameManager.current).get
    assert(elsewhere ne outer)
    assertEquals(Seq(None, Some("mine"), None).map(outer.get(_, "fc")), Seq("fc0", "mine", "fc1"))
  }

  test("internals and groups pick outputs by index and by name") {
    val internals = linear().getInternals()
    assertEquals(internals.listOutputs().mkString(" "), "data fc_weight fc_bias fc_output")
    val group = Symbol.Group(internals.get("fc_output"), internals.get(0))
    assertEquals(group.listOutputs().mkString(" "), "fc_output data")
    assertMentions(intercept[IllegalArgumentException](internals.get("fc")), "fc_output")
    assertMentions(intercept[MXNetError](group.get(2)), "2")
    assertMentions(intercept[MXNetError](group.get(-1)), "-1")
  }

  test("apply plugs a symbol into a variable of a copy") {
    val head = Symbol.api.relu(Some(Symbol.Variable("x")), name = "relu")
    val whole = head("top", Map("x" -> linear()))
    assertEquals(whole.listArguments().mkString(" "), "data fc_weight fc_bias")
    assertEquals(whole.listOutputs().mkString, "top_output")
    assertEquals(head.listArguments().mkString, "x")
    assertMentions(intercept[MXNetError](head("top", Map("y" -> linear()))), "y")
  }

  test("shapes are inferred from the data, in each way of stating it") {
    val net = convolutional()
    val (args, outputs, aux) = net.inferShape(Map("data" -> Shape(2, 3, 5, 6)))
    assertEquals(args.mkString, "(2,3,5,6)(4,3,3,3)(4)(4)(5,48)(5)(2)")
    assertEquals((outputs.mkString, aux.mkString), ("(2,5)", "(4)(4)"))
    assertEquals(net.inferShape(Shape(2, 3, 5, 6))._1, args)
    assertEquals(net.inferShape(IndexedSeq(DataDesc("data", Shape(2, 3, 5, 6))))._1, args)
    assertEquals(net.inferShape(Array("data"), Array(0, 4), Array(2, 3, 5, 6))._1, args)
  }

  test("too few shapes give nulls, and wrong ones an error that names the node") {
    assertEquals(linear().inferShape(Map("fc_bias" -> Shape(2))), (null, null, null))
    val conflict = Map("data" -> Shape(1, 3), "fc_weight" -> Shape(2, 4))
    assertMentions(intercept[MXNetError](linear().inferShape(conflict)), "fc")
    assertMentions(intercept[MXNetError](linear().inferShape(Map("dta" -> Shape(1, 3)))), "dta")
  }

  test("zero is an unknown extent, except under NumPy's rules") {
    val sum = Symbol.Variable("a") + Symbol.Variable("b")
    assertEquals(sum.inferShape(Shape(0, 3), Shape(2, 0))._2.mkString, "(2,3)")
    NumpyScope.enableNumpyShape.withScope {
      assertEquals(sum.inferShape(Shape(0, 3), Shape(-1, 3))._2.mkString, "(0,3)")
      assertEquals(sum.inferShape(Shape())._2.mkString, "()")
    }
  }

  test("types follow the data and casts") {
    val net = Symbol.api.cast(Some(linear()), "float16")
    val (args, outputs, _) = net.inferType(Map("data" -> DType.Float64))
    assertEquals((args.mkString(" "), outputs.mkString), ("float64 float64 float64", "float16"))
    assertEquals(net.inferType(DType.Float64)._1, args)
    assertEquals(net.inferType(), (null, null, null))
  }

  test("a variable's own shape and type count") {
    val x = Symbol.Variable("x", shape = Shape(2, 3), dType = DType.Int32)
    assertEquals((x * 2).inferShape(Map.empty[String, Shape])._2.mkString, "(2,3)")
    assertEquals((x * 2).inferType()._2.mkString, "int32")
  }

  test("attributes are kept, hints under both spellings, and survive JSON as text") {
    val note = "a \"quoted\" \\ line\n\ud83d\ude00"
    val x = Symbol.Variable("x", attr = Map("mood" -> note), lrMult = Some(2f))
    val net = Symbol.loadJson(Symbol.api.relu(Some(x), name = "r", attr = Map("ctx_group" -> "one")).toJson)
    assertEquals(
      (net.attr("ctx_group"), net.attr("__ctx_group__"), net.attr("mood")),
      (Some("one"), Some("one"), None)
    )
    assertEquals(net.attrMap()("x"), Map("mood" -> note, "__lr_mult__" -> "2.0", "lr_mult" -> "2.0"))
    assertMentions(
      intercept[IllegalArgumentException](Symbol.Variable("x", kwargs = Map("init" -> "0"))),
      "init"
    )
  }

  test("a saved symbol loads as the same graph, and a bad file is named") {
    val file = tempDir().resolve("net.json").toString
    val net = convolutional()
    net.save(file)
    assertEquals(Symbol.load(file).toJson, net.toJson)
    assertEquals(net.clone().toJson, net.toJson)
    assert(net.debugStr.contains("norm_moving_var"))
    assertMentions(intercept[MXNetError](Symbol.load(file + ".absent")), "net.json.absent")
    intercept[MXNetError](Symbol.loadJson(net.toJson.take(200)))
  }

  test("arithmetic with symbols and with numbers on either side") {
    val (a, b) = (Symbol.Variable("a"), Symbol.Variable("b"))
    def check(symbol: Symbol, expected: Float*) =
      assertValues(run(symbol, "a" -> vector(1, 2, 8), "b" -> vector(2, 2, 3)), expected: _*)
    check((a + b) * a - b / b, 2, 7, 87)
    check((a + 1) * 2f - 1.0, 3, 5, 17)
    check(10 - 8 / a, 2, 6, 9)
    check(a ** b + a % b, 2, 4, 514)
    check(2 ** a + (a ** 2) + (a % 3) + (5 % a), 4, 11, 327)
    check((a > b) + (a >= b) * 2 + (a < b) * 4 + (a <= b) * 8, 12, 10, 3)
    check((2 > a) + (2 >= a) * 2 + (2 < a) * 4 + (2 <= a) * 8, 3, 10, 12)
    check(Symbol.max(a, b) + Symbol.min(3, a) + Symbol.pow(2, b), 7, 8, 19)
    check(Symbol.equal(a, b) + Symbol.notEqual(8, a) * 2, 2, 3, 0)
  }

  test("constants take their shape from their surroundings") {
    val sum = Symbol.Variable("a") + Symbol.ones(Shape(0)) + Symbol.zeros(Shape(3)) + Symbol.arange(3)
    assertValues(run(sum, "a" -> vector(10, 20, 30)), 11, 22, 33)
  }

  test("bad calls name the operator and the value") {
    val x = Symbol.Variable("x")
    assertMentions(intercept[MXNetError](Symbol.api.Activation(Some(x), "rleu")), "Activation", "rleu")
    assertMentions(intercept[MXNetError](Symbol.createFromListedSymbols("Rleu")(Array(x))), "Rleu")
    assertMentions(intercept[MXNetError](Symbol.relu()()(Map("dta" -> x))), "dta")
    assertMentions(intercept[IllegalArgumentException](Symbol.elemwise_add()(x)(Map("rhs" -> x))), "rhs")
  }

  test("a symbol outlives its parts, and throws once disposed") {
    val net = ResourceScope.using()(linear() * 2)
    assertEquals(net.listArguments().length, 3)
    net.dispose()
    intercept[IllegalStateException](net.toJson)
    intercept[IllegalStateException](net + 1)
  }

  test("a symbol of 100,000 nodes is built, saved, run and freed") {
    assertNoLeak(ResourceScope.using() {
      val file = tempDir().resolve("chain.json").toString
      (1 to 100000).foldLeft(Symbol.Variable("x"))((sum, _) => sum + 1).save(file)
      assertValues(run(Symbol.load(file), "x" -> vector(0, 5)), 100000, 100005)
    })
  }
}
