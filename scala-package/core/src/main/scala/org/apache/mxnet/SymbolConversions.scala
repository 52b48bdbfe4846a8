package org.apache.mxnet

import scala.language.implicitConversions

import org.apache.mxnet.internal.symbols.SymbolCalls.withScalar

/** A number on the left of a symbol, as in `1 - x`. */
class SymbolConversions[V](val value: V) {
  def +(other: Symbol): Symbol = other + value
  def -(other: Symbol): Symbol = withScalar("_RMinusScalar", other, value)
  def *(other: Symbol): Symbol = other * value
  def /(other: Symbol): Symbol = withScalar("_RDivScalar", other, value)
  def **(other: Symbol): Symbol = withScalar("_RPowerScalar", other, value)
  def %(other: Symbol): Symbol = withScalar("_RModScalar", other, value)
  def >(other: Symbol): Symbol = other < value
  def >=(other: Symbol): Symbol = other <= value
  def <(other: Symbol): Symbol = other > value
  def <=(other: Symbol): Symbol = other >= value
}

/** Import its members to write a number on the left of a symbol. */
object SymbolConversions {
  implicit def int2Scalar(x: Int): SymbolConversions[Int] = new SymbolConversions(x)
  implicit def double2Scalar(x: Double): SymbolConversions[Double] = new SymbolConversions(x)
  implicit def float2Scalar(x: Float): SymbolConversions[Float] = new SymbolConversions(x)
}
