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

  val Int16: Value = Value(8, "int16")
  val UInt16: Value = Value(9, "uint16")
  val UInt32: Value = Value(10, "uint32")

  /** As a `Long`, a value from 2 to the 63rd on is negative, as in `java.lang.Long`'s unsigned methods. */
  val UInt64: Value = Value(11, "uint64")

  /** The range of float32, with 8 significant bits. */
  val BFloat16: Value = Value(12, "bfloat16")

  /** What type inference reports when it cannot tell. No array has it. */
  val Unknown: Value = Value(-1, "unknown")

  private[mxnet] def isFloat(dtype: DType): Boolean = Seq(Float32, Float64, Float16, BFloat16).contains(dtype)

  private[mxnet] def sizeOf(dtype: DType): Int = dtype match {
    case UInt8 | Int8 | Bool => 1
    case Float16 | BFloat16 | Int16 | UInt16 => 2
    case Float32 | Int32 | UInt32 => 4
    case Float64 | Int64 | UInt64 => 8
    case _ => throw new IllegalArgumentException(s"an array cannot have the dtype $dtype")
  }
}
