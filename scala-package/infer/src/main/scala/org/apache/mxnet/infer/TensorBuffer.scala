package org.apache.mxnet.infer

import java.nio.{ByteBuffer, ByteOrder}

import scala.annotation.varargs

import org.apache.mxnet.{Context, DType, NDArray, Shape}

/** A tensor whose elements lie in a buffer of the caller's, row-major and little-endian. It holds no native memory. */
final class TensorBuffer private (bytes: ByteBuffer, elements: DType.DType, extents: Shape) {

  /** A new little-endian view of exactly the elements. */
  def data: ByteBuffer = bytes.slice.order(ByteOrder.LITTLE_ENDIAN)

  /** The type of the elements, such as `float32` or `int64`. */
  def dtype: String = elements.toString

  /** The extents, outermost first. */
  def shape: Array[Int] = extents.toArray

  /** The copy joins the current scope. */
  private[infer] def toArray: NDArray = NDArray.fromBuffer(data, extents, elements, Context.cpu())

  override def toString: String = s"TensorBuffer($elements $extents)"
}

object TensorBuffer {

  /**
   * The bytes that remain in `data`, which must be exactly the elements. They are not copied, and its position never
   * moves. Unless elements are single bytes, its order must be little-endian, which a new buffer's is not.
   */
  @varargs def of(data: ByteBuffer, dtype: String, shape: Int*): TensorBuffer = {
    val known = DType.values.toList.filter(_ != DType.Unknown)
    val elements = known.find(_.toString == dtype).getOrElse {
      throw new IllegalArgumentException(s"the dtype must be one of ${known.mkString(", ")}, not '$dtype'")
    }
    val extents = Shape(shape: _*)
    require(shape.forall(_ >= 0), s"the shape $extents has a negative extent")
    requireOrder(data, elements, "the buffer")
    val length = extents.product.toLong * DType.sizeOf(elements)
    require(data.remaining == length, s"$dtype of $extents takes $length bytes, but ${data.remaining} remain")
    new TensorBuffer(data.slice, elements, extents)
  }

  /** Copies each named array into its buffer, or else none of them. */
  private[infer] def filled(targets: Seq[(String, NDArray, ByteBuffer)]): Seq[(String, TensorBuffer)] = {
    for ((name, array, buffer) <- targets) {
      requireOrder(buffer, array.dtype, s"the buffer for $name")
      require(!buffer.isReadOnly, s"the buffer for $name is read-only")
      require(
        buffer.remaining >= array.bytesAllocated,
        s"the output $name is ${array.dtype} of ${array.shape} and takes ${array.bytesAllocated} bytes, " +
          s"but ${buffer.remaining} remain in its buffer"
      )
    }
    targets.map { case (name, array, buffer) =>
      name -> new TensorBuffer(array.copyTo(buffer.slice).flip(), array.dtype, array.shape)
    }
  }

  private def requireOrder(buffer: ByteBuffer, elements: DType.DType, role: String): Unit = {
    require(buffer != null, s"$role is null")
    require(
      DType.sizeOf(elements) == 1 || buffer.order == ByteOrder.LITTLE_ENDIAN,
      s"$role is big-endian: call order(ByteOrder.LITTLE_ENDIAN) on it before it is filled"
    )
  }
}
