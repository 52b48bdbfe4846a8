package org.apache.mxnet.internal.arrays

import org.apache.mxnet.{DType, NDArray}
import org.apache.mxnet.internal.jni.{Native, TransferNatives}

/** Lays an array's values out as MXNet did. It reads only those that it shows. */
private[mxnet] final class NDArrayPrinter private (array: NDArray) {
  import NDArrayPrinter._

  private val shape = array.shape
  private val text = new StringBuilder

  /** `index` counts the blocks of this depth, in row-major order. */
  private def block(depth: Int, index: Long): Unit = {
    val (indent, extent) = (" " * depth, shape(depth))
    text ++= indent += '['
    if (depth == shape.length - 1) row(index * extent, extent)
    else {
      val isCut = extent > MaxChildren
      text += '\n'
      for (child <- 0 until (if (isCut) math.min(Shown, extent) else extent)) {
        block(depth + 1, index * extent + child)
        text += '\n'
      }
      text ++= indent
      if (isCut) text ++= s"\n$indent ... with length $extent\n"
      text ++= indent
    }
    text += ']'
  }

  private def row(first: Long, length: Int): Unit =
    if (length <= math.max(MaxRowLength, 2 * Shown)) text ++= values(first, length)
    else text ++= values(first, Shown) ++= "\n ... " ++= values(first + length - Shown, Shown)

  private def values(first: Long, count: Int): String =
    if (DType.isFloat(array.dtype)) {
      val doubles = new Array[Double](count)
      Native.call(TransferNatives.readDoubles(array.handle, first, doubles))
      doubles.map(real).mkString(",")
    } else {
      val longs = new Array[Long](count)
      Native.call(TransferNatives.readLongs(array.handle, first, longs))
      longs.map(whole).mkString(",")
    }

  /** With a float's digits, unless it is out of a float's range. */
  private def real(value: Double): String =
    if (value.toFloat.isInfinite || value.toFloat == 0) value.toString else value.toFloat.toString

  private def whole(value: Long): String =
    (if (array.dtype == DType.UInt64) java.lang.Long.toUnsignedString(value) else value.toString) + ".0"
}

private[mxnet] object NDArrayPrinter {
  private val Shown = 10
  private val MaxChildren: Int = Integer.getInteger("mxnet.setNDArrayPrintLayerLength", 10)
  private val MaxRowLength: Int = Integer.getInteger("mxnet.setNDArrayPrintLength", 1000)

  def values(array: NDArray): String = {
    val printer = new NDArrayPrinter(array)
    if (array.shape.length == 0) printer.values(0, 1)
    else {
      printer.block(0, 0)
      printer.text.result()
    }
  }
}
