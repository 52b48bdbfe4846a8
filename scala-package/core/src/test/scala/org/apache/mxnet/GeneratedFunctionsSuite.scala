package org.apache.mxnet

import org.apache.mxnet.Networks._

class GeneratedFunctionsSuite extends ScopedSuite {
  private def evaluate(symbol: Symbol, args: NDArray*): NDArray = {
    val executor = symbol.bind(Context.cpu(), args)
    executor.forward()
    executor.outputs(0)
  }

  test("other values fill the attributes in order, and win over kwargs") {
    val x = vector(0, 5, 10)
    assertValues(NDArray.clip(x, 1, 6), 1, 5, 6)
    assertValues(NDArray.clip(Map("a_min" -> 4, "a_max" -> 7))(x, 2), 2, 5, 7)
    assertMentions(intercept[IllegalArgumentException](NDArray.clip(x, 1, 2, 3)), "clip", "a_max")
    assertMentions(intercept[MXNetError](NDArray.sum(Map("axes" -> 0))(x)), "sum", "axes")
  }

  test("a result gives all its arrays to the next call, and num_args may be left out") {
    val halves = NDArray.split(Map("num_outputs" -> 2, "axis" -> 0))(matrix(2)(1, 2, 3, 4))
    val joined = NDArray.concat(halves)
    assertEquals(joined.shape, Shape(1, 4))
    assertValues(joined, 1, 2, 3, 4)
  }

  test("out receives the result, and is the result") {
    val (x, out) = (vector(-1, 2), vector(0, 0))
    assert(NDArray.relu(Map("out" -> out))(x).get eq out)
    assertValues(out, 0, 2)
    assert(NDArray.api.abs(x, out = Some(out)).get eq out)
    assertValues(out, 1, 2)
    val parts = Seq(vector(0), vector(0))
    NDArray.split(Map[String, Any]("num_outputs" -> 2, "axis" -> 0, "out" -> parts))(x)
    assertEquals(parts.map(_.toScalar), Seq(-1f, 2f))
  }

  test("typed functions take options, lists, and a required argument after optional ones") {
    import org.apache.mxnet.util.OptionConversion._
    val x = matrix(2)(1, 2, 3, 4)
    assertValues(NDArray.api.sum(x, axis = Shape(1), keepdims = true), 3, 7)
    assertValues(NDArray.api.stack(Array(x, x * 2), axis = 2, num_args = 2), 1, 2, 2, 4, 3, 6, 4, 8)
  }

  test("an input that the attributes rule out may be an array, null or left out") {
    val (x, weight) = (matrix(1)(1, 1), matrix(2)(1, 2, 3, 4))
    assertValues(NDArray.api.FullyConnected(x, weight, vector(10, 20), 2), 13, 27)
    assertValues(NDArray.api.FullyConnected(x, weight, vector(10, 20), 2, Some(true)), 3, 7)
    assertValues(NDArray.api.FullyConnected(x, weight, null, 2, Some(true)), 3, 7)
    assertValues(NDArray.api.FullyConnected(x, weight, num_hidden = 2, no_bias = Some(true)), 3, 7)
  }

  test("a distribution takes numbers or arrays") {
    assertValues(NDArray.random.normal(Some(3f), Some(1e-20f), Some(Shape(2))), 3, 3)
    val tiny = vector(1e-20f, 1e-20f)
    assertValues(
      NDArray.random.normal(mu = Some(vector(1, 2)), sigma = Some(tiny), shape = Some(Shape(2))),
      1,
      1,
      2,
      2
    )
    assertValues(NDArray.random.randint[Int](7, 8, Some(Shape(2))), 7, 7)
    assertValues(NDArray.random.multinomial(matrix(2)(0, 1, 1, 0)), 1, 0)
    assertEquals(NDArray.random.uniform_like(data = matrix(2)(0, 0)).shape, Shape(2, 1))
    assertValues(NDArray.random.pdf_uniform(matrix(1)(1), vector(0), high = vector(4)), 0.25f)
    assertMentions(
      intercept[IllegalArgumentException](NDArray.random.multinomial(1f)),
      "multinomial",
      "Float"
    )

    val drawn = Symbol.random.normal(Some(Symbol.Variable("m")), Some(Symbol.Variable("s")))
    assertValues(evaluate(drawn, vector(1, 2), tiny), 1, 2)
    assertValues(evaluate(Symbol.random.normal(Some(3f), Some(1e-20f), Some(Shape(1)))), 3)
  }

  test("contrib has the plain functions and its own") {
    val x = vector(1, 2)
    val quadratic = Map("a" -> 1, "b" -> 0, "c" -> 1)
    assertValues(contrib.NDArray._contrib_quadratic(quadratic)(contrib.NDArray.negative(x)), 2, 5)
    assertValues(evaluate(contrib.Symbol._contrib_quadratic()(Symbol.Variable("x"))(quadratic), x), 2, 5)
  }

  test("symbol functions take lists of inputs") {
    val (a, b) = (Symbol.Variable("a"), Symbol.Variable("b"))
    assertValues(evaluate(Symbol.api.concat(Array(a, b), 2, Some(0)), vector(1), vector(2)), 1, 2)
    assertValues(evaluate(Symbol.add_n()(a, b, a)(), vector(1), vector(2)), 4)
    assertValues(evaluate(Symbol.max("top")(a)(), vector(1, 9)), 9)
  }
}
