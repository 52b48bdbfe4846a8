package org.apache.mxnet.javaapi

import scala.language.implicitConversions

import org.apache.mxnet

/** The element types, for Java: `DType.Float32()`. They are the very values of the Scala `DType`. */
object DType extends Enumeration {
  type DType = mxnet.DType.DType
  val Float32: mxnet.DType.Value = mxnet.DType.Float32
  val Float64: mxnet.DType.Value = mxnet.DType.Float64
  val Float16: mxnet.DType.Value = mxnet.DType.Float16
  val UInt8: mxnet.DType.Value = mxnet.DType.UInt8
  val Int32: mxnet.DType.Value = mxnet.DType.Int32
  val Int8: mxnet.DType.Value = mxnet.DType.Int8
  val Int64: mxnet.DType.Value = mxnet.DType.Int64
  val Bool: mxnet.DType.Value = mxnet.DType.Bool
  val Int16: mxnet.DType.Value = mxnet.DType.Int16
  val UInt16: mxnet.DType.Value = mxnet.DType.UInt16
  val UInt32: mxnet.DType.Value = mxnet.DType.UInt32
  val UInt64: mxnet.DType.Value = mxnet.DType.UInt64
  val BFloat16: mxnet.DType.Value = mxnet.DType.BFloat16
  val Unknown: mxnet.DType.Value = mxnet.DType.Unknown
}

/** The usual layouts, for Java: one letter per axis. */
object Layout {
  val UNDEFINED: String = mxnet.Layout.UNDEFINED
  val NCHW: String = mxnet.Layout.NCHW
  val NTC: String = mxnet.Layout.NTC
  val NT: String = mxnet.Layout.NT
  val N: String = mxnet.Layout.N
}

/** The name, shape, element type and layout of a model's input, for Java. It wraps the Scala `dataDesc`. */
class DataDesc private[mxnet] (val dataDesc: mxnet.DataDesc) {

  def this(name: String, shape: Shape, dType: DType.DType, layout: String) =
    this(mxnet.DataDesc(name, shape.shape, dType, layout))

  override def toString(): String = dataDesc.toString

  override def equals(other: Any): Boolean = other match {
    case that: DataDesc => dataDesc == that.dataDesc
    case _ => false
  }

  override def hashCode(): Int = dataDesc.hashCode
}

object DataDesc {
  implicit def fromDataDesc(dDesc: mxnet.DataDesc): DataDesc = new DataDesc(dDesc)

  implicit def toDataDesc(dataDesc: DataDesc): mxnet.DataDesc = dataDesc.dataDesc

  /** The index of `N` in `layout`; 0 if the layout is undefined. */
  def getBatchAxis(layout: String): Int = mxnet.DataDesc.getBatchAxis(Option(layout))
}
