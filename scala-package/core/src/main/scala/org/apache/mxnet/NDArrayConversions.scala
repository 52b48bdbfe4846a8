package org.apache.mxnet

import scala.language.implicitConversions

import org.apache.mxnet.internal.arrays.Arithmetic._
import MX_PRIMITIVES.MX_PRIMITIVE_TYPE

/** A scalar on the left of a sign. With `import NDArrayConversions._`, `1f - array` is an array. */
final class NDArrayConversions private (value: MX_PRIMITIVE_TYPE) {
  def +(other: NDArray): NDArray = Plus(other, value)
  def -(other: NDArray): NDArray = MinusFrom(other, value)
  def *(other: NDArray): NDArray = Times(other, value)
  def /(other: NDArray): NDArray = DivideInto(other, value)
  def **(other: NDArray): NDArray = PowerOf(other, value)
  def >(other: NDArray): NDArray = Lesser(other, value)
  def >=(other: NDArray): NDArray = LesserEqual(other, value)
  def <(other: NDArray): NDArray = Greater(other, value)
  def <=(other: NDArray): NDArray = GreaterEqual(other, value)
}

object NDArrayConversions {
  implicit def int2Scalar(x: Int): NDArrayConversions = new NDArrayConversions(x)
  implicit def float2Scalar(x: Float): NDArrayConversions = new NDArrayConversions(x)
  implicit def double2Scalar(x: Double): NDArrayConversions = new NDArrayConversions(x)
}
