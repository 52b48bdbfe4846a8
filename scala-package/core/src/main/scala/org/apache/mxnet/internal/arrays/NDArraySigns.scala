package org.apache.mxnet.internal.arrays

import Arithmetic._
import org.apache.mxnet.MX_PRIMITIVES.MX_PRIMITIVE_TYPE
import org.apache.mxnet.NDArray

/**
 * The arithmetic and comparison signs of an array, and of an operator's result. Two arrays need the same dtype.
 * Arithmetic also needs equal shapes, while comparisons broadcast and give 0 or 1.
 */
private[mxnet] trait NDArraySigns {
  private[mxnet] def operand: NDArray

  /** The element-wise sum. */
  def +(other: NDArray): NDArray = Plus(operand, other)

  /** Each element plus a scalar. */
  def +(other: MX_PRIMITIVE_TYPE): NDArray = Plus(operand, other)

  /** Adds an array in place, and returns this array. */
  def +=(other: NDArray): NDArray = Plus.inPlace(operand, other)

  /** Adds a scalar in place, and returns this array. */
  def +=(other: MX_PRIMITIVE_TYPE): NDArray = Plus.inPlace(operand, other)

  /** The element-wise difference. */
  def -(other: NDArray): NDArray = Minus(operand, other)

  /** Each element minus a scalar. */
  def -(other: MX_PRIMITIVE_TYPE): NDArray = Minus(operand, other)

  /** Subtracts an array in place, and returns this array. */
  def -=(other: NDArray): NDArray = Minus.inPlace(operand, other)

  /** Subtracts a scalar in place, and returns this array. */
  def -=(other: MX_PRIMITIVE_TYPE): NDArray = Minus.inPlace(operand, other)

  /** The element-wise product. */
  def *(other: NDArray): NDArray = Times(operand, other)

  /** Each element times a scalar. */
  def *(other: MX_PRIMITIVE_TYPE): NDArray = Times(operand, other)

  /** Multiplies by an array in place, and returns this array. */
  def *=(other: NDArray): NDArray = Times.inPlace(operand, other)

  /** Multiplies by a scalar in place, and returns this array. */
  def *=(other: MX_PRIMITIVE_TYPE): NDArray = Times.inPlace(operand, other)

  /** The element-wise quotient. */
  def /(other: NDArray): NDArray = Divide(operand, other)

  /** Each element divided by a scalar. */
  def /(other: MX_PRIMITIVE_TYPE): NDArray = Divide(operand, other)

  /** Divides by an array in place, and returns this array. */
  def /=(other: NDArray): NDArray = Divide.inPlace(operand, other)

  /** Divides by a scalar in place, and returns this array. */
  def /=(other: MX_PRIMITIVE_TYPE): NDArray = Divide.inPlace(operand, other)

  /** The element-wise remainder, with the divisor's sign. */
  def %(other: NDArray): NDArray = Modulo(operand, other)

  /** Each element modulo a scalar, with the scalar's sign. */
  def %(other: MX_PRIMITIVE_TYPE): NDArray = Modulo(operand, other)

  /** Takes the remainder by an array in place, and returns this array. */
  def %=(other: NDArray): NDArray = Modulo.inPlace(operand, other)

  /** Takes the remainder by a scalar in place, and returns this array. */
  def %=(other: MX_PRIMITIVE_TYPE): NDArray = Modulo.inPlace(operand, other)

  /** The element-wise power. */
  def **(other: NDArray): NDArray = Power(operand, other)

  /** Each element to the power of a scalar. */
  def **(other: MX_PRIMITIVE_TYPE): NDArray = Power(operand, other)

  /** Raises to the powers in an array in place, and returns this array. */
  def **=(other: NDArray): NDArray = Power.inPlace(operand, other)

  /** Raises to a scalar power in place, and returns this array. */
  def **=(other: MX_PRIMITIVE_TYPE): NDArray = Power.inPlace(operand, other)

  /** Each element negated. */
  def unary_- : NDArray = Times(operand, -1f)

  /** 1 where an element is greater than the other array's, else 0. */
  def >(other: NDArray): NDArray = Greater(operand, other)

  /** 1 where an element is greater than the scalar, else 0. */
  def >(other: MX_PRIMITIVE_TYPE): NDArray = Greater(operand, other)

  /** 1 where an element is at least the other array's, else 0. */
  def >=(other: NDArray): NDArray = GreaterEqual(operand, other)

  /** 1 where an element is at least the scalar, else 0. */
  def >=(other: MX_PRIMITIVE_TYPE): NDArray = GreaterEqual(operand, other)

  /** 1 where an element is less than the other array's, else 0. */
  def <(other: NDArray): NDArray = Lesser(operand, other)

  /** 1 where an element is less than the scalar, else 0. */
  def <(other: MX_PRIMITIVE_TYPE): NDArray = Lesser(operand, other)

  /** 1 where an element is at most the other array's, else 0. */
  def <=(other: NDArray): NDArray = LesserEqual(operand, other)

  /** 1 where an element is at most the scalar, else 0. */
  def <=(other: MX_PRIMITIVE_TYPE): NDArray = LesserEqual(operand, other)
}
