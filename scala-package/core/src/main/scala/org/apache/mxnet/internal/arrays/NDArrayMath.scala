package org.apache.mxnet.internal.arrays

import Arithmetic._
import org.apache.mxnet.MX_PRIMITIVES.MX_PRIMITIVE_TYPE
import org.apache.mxnet.NDArray

/** The element-wise functions of `object NDArray` that take arrays and scalars alike. */
private[mxnet] trait NDArrayMath {

  /** The element-wise power, of two arrays of one shape. */
  def power(lhs: NDArray, rhs: NDArray): NDArray = Power(lhs, rhs)

  /** Each element to the power of a scalar. */
  def power(lhs: NDArray, rhs: MX_PRIMITIVE_TYPE): NDArray = Power(lhs, rhs)

  /** A scalar to the power of each element. */
  def power(lhs: MX_PRIMITIVE_TYPE, rhs: NDArray): NDArray = PowerOf(rhs, lhs)

  /** The element-wise maximum of two arrays of one shape. */
  def maximum(lhs: NDArray, rhs: NDArray): NDArray = Maximum(lhs, rhs)

  /** The greater of each element and a scalar. */
  def maximum(lhs: NDArray, rhs: MX_PRIMITIVE_TYPE): NDArray = Maximum(lhs, rhs)

  /** The greater of a scalar and each element. */
  def maximum(lhs: MX_PRIMITIVE_TYPE, rhs: NDArray): NDArray = Maximum(rhs, lhs)

  /** The element-wise minimum of two arrays of one shape. */
  def minimum(lhs: NDArray, rhs: NDArray): NDArray = Minimum(lhs, rhs)

  /** The lesser of each element and a scalar. */
  def minimum(lhs: NDArray, rhs: MX_PRIMITIVE_TYPE): NDArray = Minimum(lhs, rhs)

  /** The lesser of a scalar and each element. */
  def minimum(lhs: MX_PRIMITIVE_TYPE, rhs: NDArray): NDArray = Minimum(rhs, lhs)

  /** 1 where `lhs == rhs`, else 0. The arrays broadcast. */
  def equal(lhs: NDArray, rhs: NDArray): NDArray = Equal(lhs, rhs)

  /** 1 where `lhs == rhs`, else 0. */
  def equal(lhs: NDArray, rhs: MX_PRIMITIVE_TYPE): NDArray = Equal(lhs, rhs)

  /** 1 where `lhs != rhs`, else 0. The arrays broadcast. */
  def notEqual(lhs: NDArray, rhs: NDArray): NDArray = NotEqual(lhs, rhs)

  /** 1 where `lhs != rhs`, else 0. */
  def notEqual(lhs: NDArray, rhs: MX_PRIMITIVE_TYPE): NDArray = NotEqual(lhs, rhs)

  /** 1 where `lhs > rhs`, else 0. The arrays broadcast. */
  def greater(lhs: NDArray, rhs: NDArray): NDArray = Greater(lhs, rhs)

  /** 1 where `lhs > rhs`, else 0. */
  def greater(lhs: NDArray, rhs: MX_PRIMITIVE_TYPE): NDArray = Greater(lhs, rhs)

  /** 1 where `lhs >= rhs`, else 0. The arrays broadcast. */
  def greaterEqual(lhs: NDArray, rhs: NDArray): NDArray = GreaterEqual(lhs, rhs)

  /** 1 where `lhs >= rhs`, else 0. */
  def greaterEqual(lhs: NDArray, rhs: MX_PRIMITIVE_TYPE): NDArray = GreaterEqual(lhs, rhs)

  /** 1 where `lhs < rhs`, else 0. The arrays broadcast. */
  def lesser(lhs: NDArray, rhs: NDArray): NDArray = Lesser(lhs, rhs)

  /** 1 where `lhs < rhs`, else 0. */
  def lesser(lhs: NDArray, rhs: MX_PRIMITIVE_TYPE): NDArray = Lesser(lhs, rhs)

  /** 1 where `lhs <= rhs`, else 0. The arrays broadcast. */
  def lesserEqual(lhs: NDArray, rhs: NDArray): NDArray = LesserEqual(lhs, rhs)

  /** 1 where `lhs <= rhs`, else 0. */
  def lesserEqual(lhs: NDArray, rhs: MX_PRIMITIVE_TYPE): NDArray = LesserEqual(lhs, rhs)
}
