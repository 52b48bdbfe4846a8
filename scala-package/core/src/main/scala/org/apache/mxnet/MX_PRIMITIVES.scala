package org.apache.mxnet

import scala.language.implicitConversions

/** Lets one parameter take a `Float`, a `Double` or an `Int`. The conversions need no import. */
object MX_PRIMITIVES {

  /** A scalar operand. Scalars compare by value, whatever their precision. */
  trait MX_PRIMITIVE_TYPE extends Ordered[MX_PRIMITIVE_TYPE] {

    /** The number, as operators read it. */
    def toString: String

    def unary_- : MX_PRIMITIVE_TYPE
  }

  trait MXPrimitiveOrdering extends Ordering[MX_PRIMITIVE_TYPE] {
    def compare(x: MX_PRIMITIVE_TYPE, y: MX_PRIMITIVE_TYPE): Int = x.compare(y)
  }

  implicit object MX_PRIMITIVE_TYPE extends MXPrimitiveOrdering

  /** A single-precision scalar. */
  class MX_FLOAT(val data: Float) extends MX_PRIMITIVE_TYPE {
    override def toString: String = data.toString
    override def unary_- : MX_PRIMITIVE_TYPE = new MX_FLOAT(-data)
    override def compare(that: MX_PRIMITIVE_TYPE): Int =
      java.lang.Double.compare(data.toDouble, valueOf(that))
  }

  /** A double-precision scalar. */
  class MX_Double(val data: Double) extends MX_PRIMITIVE_TYPE {
    override def toString: String = data.toString
    override def unary_- : MX_PRIMITIVE_TYPE = new MX_Double(-data)
    override def compare(that: MX_PRIMITIVE_TYPE): Int = java.lang.Double.compare(data, valueOf(that))
  }

  implicit def FloatToMX_Float(d: Float): MX_FLOAT = new MX_FLOAT(d)
  implicit def MX_FloatToFloat(d: MX_FLOAT): Float = d.data
  implicit def IntToMX_Float(d: Int): MX_FLOAT = new MX_FLOAT(d.toFloat)
  implicit def DoubleToMX_Double(d: Double): MX_Double = new MX_Double(d)
  implicit def MX_DoubleToDouble(d: MX_Double): Double = d.data

  /** Whether the value is a `Float` or a `Double`. */
  def isValidMxPrimitiveType(num: Any): Boolean = num.isInstanceOf[Float] || num.isInstanceOf[Double]

  private[mxnet] def valueOf(scalar: MX_PRIMITIVE_TYPE): Double = scalar match {
    case single: MX_FLOAT => single.data.toDouble
    case double: MX_Double => double.data
    case other => other.toString.toDouble
  }
}
