package org.apache.mxnet.internal.jni

import java.nio.ByteBuffer

/** src/jni/array.rs */
private[mxnet] object ArrayNatives {
  @native def create(dims: Array[Long], dtype: Int, value: Double, gpu: Int): Long
  @native def describe(array: Long): Array[Long]
  @native def rows(array: Long, start: Int, stop: Int, dims: Array[Long]): Long
  @native def reshape(array: Long, dims: Array[Long], reverse: Boolean, numpy: Boolean): Long
  @native def copy(source: Long, target: Long): Unit
  @native def convert(array: Long, dtype: Int, format: Int, gpu: Int): Long
  @native def compress(values: Long, indices: Array[Long], starts: Array[Long], dims: Array[Long]): Long
  @native def storedValues(array: Long): Long
  @native def storedIndices(array: Long, rowStarts: Boolean): Long
}

/** src/jni/transfer.rs */
private[mxnet] object TransferNatives {
  @native def fromFloats(values: Array[Float], dims: Array[Long]): Long
  @native def fromDoubles(values: Array[Double], dims: Array[Long]): Long
  @native def readFloats(array: Long, first: Long, target: Array[Float]): Unit
  @native def readDoubles(array: Long, first: Long, target: Array[Double]): Unit
  @native def readInts(array: Long, target: Array[Int]): Unit
  @native def readLongs(array: Long, first: Long, target: Array[Long]): Unit
  @native def readBytes(array: Long, target: Array[Byte]): Unit
  @native def readRaw(array: Long, target: Array[Byte], offset: Int): Unit
  @native def readDirect(array: Long, target: ByteBuffer, offset: Int): Unit
  @native def fill(array: Long, value: Double): Unit
  @native def writeFloats(array: Long, values: Array[Float]): Unit
  @native def writeDoubles(array: Long, values: Array[Double]): Unit
  @native def writeRaw(array: Long, source: Array[Byte], offset: Int): Unit
  @native def writeDirect(array: Long, source: ByteBuffer, offset: Int): Unit
}

/** src/jni/operators.rs */
private[mxnet] object OperatorNatives {
  @native def invoke(
      name: String,
      attributes: Array[String],
      inputs: Array[Long],
      outputs: Array[Long],
      numpy: Boolean,
      gpu: Int
  ): Array[Long]
  @native def indexOf(name: String): Int
  @native def binary(index: Int, left: Long, right: Long): Long
  @native def scalar(index: Int, array: Long, value: String): Long
  @native def seed(seed: Long): Unit
}

/** src/jni/files.rs */
private[mxnet] object FileNatives {
  @native def load(path: String): Long
  @native def names(params: Long): Array[String]
  @native def arrays(params: Long): Array[Long]
  @native def save(path: String, names: Array[String], arrays: Array[Long], numpy: Boolean): Unit
  @native def deserialize(record: Array[Byte]): Long
  @native def serialize(array: Long, numpy: Boolean): Array[Byte]
}
