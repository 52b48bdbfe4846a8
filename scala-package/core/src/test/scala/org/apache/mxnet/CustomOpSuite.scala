package org.apache.mxnet

import scala.collection.mutable

class CustomOpSuite extends ScopedSuite {
  private val cpu = Context.cpu()

  /** What an operator keeps belongs to no scope, so it is left to the collector. */
  override def assertNoLeak[T](block: => T): T = block

  /** Multiplies by its attribute `factor`, and counts its calls in a state. */
  private class Scale(onForward: () => Unit = () => ()) extends CustomOpProp(needTopGrad = true) {
    override def listAuxiliaryStates(): Array[String] = Array("calls")

    override def inferShape(inShape: Array[Shape]): (Array[Shape], Array[Shape], Array[Shape]) =
      (inShape, inShape, Array(Shape(1)))

    def createOperator(ctx: String, inShapes: Array[Array[Int]], inDtypes: Array[Int]): CustomOp =
      new CustomOp {
        private var factors: NDArray = null

        def forward(
            isTrain: Boolean,
            req: Array[String],
            in: Array[NDArray],
            out: Array[NDArray],
            aux: Array[NDArray]
        ): Unit = {
          onForward()
          factors = NDArray.ones(in(0).shape) * kwargs("factor").toFloat
          aux(0) += (if (isTrain) 10f else 1f)
          assign(out(0), req(0), in(0) * factors)
        }

        def backward(
            req: Array[String],
            outGrad: Array[NDArray],
            in: Array[NDArray],
            out: Array[NDArray],
            inGrad: Array[NDArray],
            aux: Array[NDArray]
        ): Unit = {
          aux(0) += 100f
          assign(inGrad(0), req(0), outGrad(0) * factors)
        }
      }
  }

  private object SquaredError extends CustomOpProp {
    override def listArguments(): Array[String] = Array("data", "label")

    override def inferShape(inShape: Array[Shape]): (Array[Shape], Array[Shape], Array[Shape]) =
      (Array(inShape(0), inShape(0)), inShape.take(1), null)

    def createOperator(ctx: String, inShapes: Array[Array[Int]], inDtypes: Array[Int]): CustomOp =
      new CustomOp {
        def forward(
            isTrain: Boolean,
            req: Array[String],
            in: Array[NDArray],
            out: Array[NDArray],
            aux: Array[NDArray]
        ): Unit =
          assign(out(0), req(0), in(0))

        def backward(
            req: Array[String],
            outGrad: Array[NDArray],
            in: Array[NDArray],
            out: Array[NDArray],
            inGrad: Array[NDArray],
            aux: Array[NDArray]
        ): Unit = assign(inGrad(0), req(0), out(0) - in(1))
      }
  }

  private def scaled(opType: String, name: String, input: Symbol, factor: Int): Symbol =
    Symbol.Custom(name)()(Map("op_type" -> opType, "data" -> input, "factor" -> factor))

  test("operators with their own attributes and states train, also after saving") {
    Operator.register("scale", new Scale)
    Operator.register("error", SquaredError)
    val product = scaled("scale", "b", scaled("scale", "a", Symbol.Variable("x"), 2), 3)
    val net =
      Symbol.loadJson(Symbol.api.Custom("error", mutable.Map[String, Any]("data" -> product), "loss").toJson)
    assertEquals(net.listArguments(), IndexedSeq("x", "loss_label"))
    assertEquals(net.listAuxiliaryStates(), IndexedSeq("a_calls", "b_calls"))
    val executor = net.simpleBind(cpu, "write", Map("x" -> Shape(2)))
    for (isTrain <- Seq(true, false)) {
      ResourceScope.using()(executor.forward(isTrain, "x" -> vector(1, 2), "loss_label" -> vector(5, 5)))
      executor.backward()
      assertValues(executor.outputs(0), 6, 12)
      assertValues(executor.gradDict("x"), 6, 42)
    }
    assertValues(executor.auxDict("a_calls"), 211)
  }

  test("an operator runs on arrays too") {
    Operator.register("scale", new Scale)
    val calls = vector(0)
    assertValues(NDArray.Custom(Map("op_type" -> "scale", "factor" -> "4"))(vector(1, 2), calls), 4, 8)
    assertValues(calls, 1)
  }

  test("what an operator throws reaches the caller, and the executor works on") {
    val thrown = new ArithmeticException("from the operator")
    var action: () => Unit = () => throw thrown
    Operator.register("acting", new Scale(() => action()))
    val executor =
      scaled("acting", "a", Symbol.Variable("x"), 2).simpleBind(cpu, "null", Map("x" -> Shape(1)))
    assert(intercept[ArithmeticException](executor.forward()) eq thrown)
    action = () => executor.forward()
    assertMentions(intercept[MXNetError](executor.forward()), "its own executor")
    action = () => {
      assertNotEquals(Float.MinPositiveValue * executor.argDict("x").toScalar, 0f)
      executor.argDict("x").set(0f)
    }
    executor.forward(false, "x" -> vector(3))
    assertValues(executor.outputs(0), 6)
  }

  test("an operator that is not registered is named") {
    assertMentions(intercept[MXNetError](scaled("unheard-of", "a", Symbol.Variable("x"), 2)), "unheard-of")
  }
}
