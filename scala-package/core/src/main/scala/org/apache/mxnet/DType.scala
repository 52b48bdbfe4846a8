package org.apache.mxnet

/** The element types of an array. The ids are those of MXNet's files. */
object DType extends Enumeration {
  type DType = Value

  val Float32: Value = Value(0, "float32")
  val Float64: Value = Value(1, "float64")
  val Float16: Value = Value(2, "float16")
  val UInt8: Value = Value(3, "uint8")
  val Int32: Value = Value(4, "int32")
  val Int8: Value = Value(5, "int8")
  val Int64: Value = Value(6, "int64")

  /** One byte, 0 or 1. Python programs save such arrays. */
  val Bool: Value = Value(7, "bool")

  /** What type inference reports when it cannot tell. No array has it. */
  val Unknown: Value = Value(-1, "unknown")

  private[mxnet] def sizeOf(dtype: DType): Int = dtype match {
    case UInt8 | Int8 | Bool => 1
    case Float16 => 2
    case Float32 | Int32 => 4
    case Float64 | Int64 => 8
    case _ => throw new IllegalArgumentException(s"an array cannot have the dtype $dtype")
  }
}
