package org.apache.mxnet.internal.arrays

import org.apache.mxnet.{Compat, Context, NativeResource, NDArray, NumpyScope}
import org.apache.mxnet.internal.jni.{EngineNatives, FileNatives, Native}

/** The functions of `object NDArray` that read and write MXNet's params format. */
private[mxnet] trait NDArrayFiles {

  /**
   * The names and the arrays of a params file, in its order, on `cpu(0)`. A plain list has no names.
   *
   * @throws MXNetError if the file is missing, truncated or corrupt
   */
  def load(fname: String): (Array[String], Array[NDArray]) = Native.call {
    val params = FileNatives.load(fname)
    try FileNatives.names(params) -> NDArray.wrapAll(FileNatives.arrays(params), Context.cpu()).toArray
    finally EngineNatives.free(params)
  }

  /**
   * The arrays of a params file, by name.
   *
   * @throws IllegalArgumentException if the file is a plain list
   */
  def load2Map(fname: String): Map[String, NDArray] = {
    val (names, arrays) = load(fname)
    if (names.length != arrays.length) {
      arrays.foreach(_.dispose())
      throw new IllegalArgumentException(s"the arrays in $fname have no names: use load2Array")
    }
    names.zip(arrays).toMap
  }

  /** The arrays of a params file, in its order. */
  def load2Array(fname: String): Array[NDArray] = load(fname)._2

  /** Writes named arrays to a params file, in the map's order. If that fails, a former file stays whole. */
  def save(fname: String, data: collection.Map[String, NDArray]): Unit = {
    val (names, arrays) = data.toVector.unzip
    write(fname, names.toArray, arrays)
  }

  /** Writes a plain list of arrays to a params file. If that fails, a former file stays whole. */
  def save(fname: String, data: Compat.Traversable[NDArray]): Unit = write(fname, Array.empty, data.toVector)

  /** The array that `serialize` gave these bytes for, on `cpu(0)`. */
  def deserialize(bytes: Array[Byte]): NDArray =
    NDArray.wrap(Native.call(FileNatives.deserialize(bytes)), Context.cpu())

  private def write(fname: String, names: Array[String], arrays: Vector[NDArray]): Unit =
    Native.call(FileNatives.save(fname, names, NativeResource.handles(arrays), NumpyScope.isNumpyShape))
}
