package org.apache.mxnet

import java.nio.ByteBuffer

import scala.reflect.ClassTag

import org.apache.mxnet.internal.jni.TransferNatives

/** A snapshot of an array's elements, readable as any JVM type. Casts follow the JVM's rules. */
final class NDArrayInternal private[mxnet] (raw: Array[Byte], dtype: DType.DType) {

  /** The elements as stored, little-endian. */
  def getRaw: Array[Byte] = raw

  def toDoubleArray: Array[Double] = convert[Double](TransferNatives.readDoubles(_, 0, _))
  def toFloatArray: Array[Float] = convert[Float](TransferNatives.readFloats(_, 0, _))
  def toIntArray: Array[Int] = convert[Int](TransferNatives.readInts)
  def toLongArray: Array[Long] = convert[Long](TransferNatives.readLongs(_, 0, _))
  def toByteArray: Array[Byte] = convert[Byte](TransferNatives.readBytes)

  private def convert[T: ClassTag](read: (Long, Array[T]) => Unit): Array[T] = {
    val shape = Shape(raw.length / DType.sizeOf(dtype))
    val buffer = ByteBuffer.wrap(raw)
    NDArray.withTemporary(NDArray.fromBuffer(buffer, shape, dtype, Context.cpu()))(_.read(read))
  }
}
