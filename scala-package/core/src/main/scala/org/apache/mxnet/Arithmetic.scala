package org.apache.mxnet

import MX_PRIMITIVES.MX_PRIMITIVE_TYPE

/** One arithmetic sign: an operator for two arrays, and one for an array and a scalar. */
private[mxnet] final class Arithmetic private (arrayOperator: String, scalarOperator: String) {
  private lazy val arrayIndex = OperatorNatives.indexOf(arrayOperator)
  private lazy val scalarIndex = OperatorNatives.indexOf(scalarOperator)

  def apply(left: NDArray, right: NDArray): NDArray =
    derive(left, right)(run(left, right, Arithmetic.NewArray))

  def apply(array: NDArray, scalar: MX_PRIMITIVE_TYPE): NDArray =
    derive(array, array)(run(array, scalar, Arithmetic.NewArray))

  def inPlace(left: NDArray, right: NDArray): NDArray = {
    Native.call(run(left, right, left.handle))
    left
  }

  def inPlace(array: NDArray, scalar: MX_PRIMITIVE_TYPE): NDArray = {
    Native.call(run(array, scalar, array.handle))
    array
  }

  private def run(left: NDArray, right: NDArray, out: Long): Long =
    OperatorNatives.binary(arrayIndex, left.handle, right.handle, out, NumpyScope.isNumpyShape)

  private def run(array: NDArray, scalar: MX_PRIMITIVE_TYPE, out: Long): Long =
    OperatorNatives.scalar(scalarIndex, array.handle, scalar.toString, out, NumpyScope.isNumpyShape)

  private def derive(left: NDArray, right: NDArray)(compute: => Long): NDArray = {
    val result = Native.call(NDArray.wrapLike(compute, left))
    val lineage = Lineage.Empty.including(left)
    result.lineage = if (right eq left) lineage else lineage.including(right)
    result
  }
}

private[mxnet] object Arithmetic {
  private val NewArray = 0L

  val Plus: Arithmetic = elementwise("plus")
  val Minus: Arithmetic = elementwise("minus")
  val Times: Arithmetic = elementwise("mul")
  val Divide: Arithmetic = elementwise("div")
  val Modulo: Arithmetic = elementwise("mod")
  val Power: Arithmetic = elementwise("power")
  val Maximum: Arithmetic = elementwise("maximum")
  val Minimum: Arithmetic = elementwise("minimum")

  val Equal: Arithmetic = comparison("equal")
  val NotEqual: Arithmetic = comparison("not_equal")
  val Greater: Arithmetic = comparison("greater")
  val GreaterEqual: Arithmetic = comparison("greater_equal")
  val Lesser: Arithmetic = comparison("lesser")
  val LesserEqual: Arithmetic = comparison("lesser_equal")

  /** With the scalar on the left. */
  val MinusFrom: Arithmetic = new Arithmetic("_minus", "_rminus_scalar")
  val DivideInto: Arithmetic = new Arithmetic("_div", "_rdiv_scalar")
  val PowerOf: Arithmetic = new Arithmetic("_power", "_rpower_scalar")

  private def elementwise(name: String) = new Arithmetic(s"_$name", s"_${name}_scalar")
  private def comparison(name: String) = new Arithmetic(s"broadcast_$name", s"_${name}_scalar")
}
