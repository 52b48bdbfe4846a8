package org.apache.mxnet.internal.arrays

import org.apache.mxnet.MX_PRIMITIVES.MX_PRIMITIVE_TYPE
import org.apache.mxnet.NDArray
import org.apache.mxnet.internal.jni.{Native, OperatorNatives}
import org.apache.mxnet.internal.memory.Lineage

/**
 * One arithmetic sign: an operator for two arrays, and one for an array and a scalar. The common case, a result
 * just like its inputs, has native methods of its own; they give 0 for any other.
 */
private[mxnet] final class Arithmetic private (arrayOperator: String, scalarOperator: String) {
  private lazy val arrayIndex = OperatorNatives.indexOf(arrayOperator)
  private lazy val scalarIndex = OperatorNatives.indexOf(scalarOperator)

  def apply(left: NDArray, right: NDArray): NDArray = {
    val info = left.info
    val alike = Native.call(OperatorNatives.binary(arrayIndex, left.handle, right.handle))
    if (alike == 0) invoke(left, right, Nil)
    else adopt(alike, info, Lineage.Empty.including(left).including(right))
  }

  def apply(array: NDArray, scalar: MX_PRIMITIVE_TYPE): NDArray = {
    val info = array.info
    val alike = Native.call(OperatorNatives.scalar(scalarIndex, array.handle, scalar.toString))
    if (alike == 0) invoke(array, scalar, Nil) else adopt(alike, info, Lineage.Empty.including(array))
  }

  def inPlace(left: NDArray, right: NDArray): NDArray = invoke(left, right, List(left))

  def inPlace(array: NDArray, scalar: MX_PRIMITIVE_TYPE): NDArray = invoke(array, scalar, List(array))

  private def invoke(left: NDArray, right: NDArray, out: List[NDArray]): NDArray =
    NDArray.invokeInto(arrayOperator, List(left, right), Map.empty[String, String], out).head

  private def invoke(array: NDArray, scalar: MX_PRIMITIVE_TYPE, out: List[NDArray]): NDArray =
    NDArray.invokeInto(scalarOperator, List(array), Map("scalar" -> scalar.toString), out).head

  private def adopt(handle: Long, info: ArrayInfo, lineage: Lineage): NDArray = {
    val result = NDArray.adopt(handle, info)
    result.lineage = lineage
    result
  }
}

private[mxnet] object Arithmetic {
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
