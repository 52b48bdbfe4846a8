package org.apache.mxnet.internal.arrays

import java.io.File

import org.apache.mxnet.{Compat, Context, NativeResource, NDArray, NumpyScope}
import org.apache.mxnet.internal.jni.{EngineNatives, FileNatives, Native}

/** The functions of `object NDArray` that read and write files. */
private[mxnet] trait NDArrayFiles {

  /**
   * The names and the arrays of a file, in its order, on `cpu(0)`. It is read as `.safetensors`, `.npy` or `.npz` if
   * it is called so, and otherwise as an MXNet params file. A plain list has no names, and neither has an `.npy` file.
   *
   * @throws MXNetError if the file is missing, truncated or corrupt
   */
  def load(fname: String): (Array[String], Array[NDArray]) = Native.call {
    val params = FileNatives.load(fname)
    try FileNatives.names(params) -> NDArray.wrapAll(FileNatives.arrays(params), Context.cpu()).toArray
    finally EngineNatives.free(params)
  }

  /**
   * The arrays of a file, by name. That of `weights.npy` is called `weights`, as it would be within an `.npz` file.
   *
   * @throws IllegalArgumentException if the file is a plain list, or repeats a name
   */
  def load2Map(fname: String): Map[String, NDArray] = {
    val (stored, arrays) = load(fname)
    val names = new File(fname).getName match {
      case NDArrayFiles.Npy(stem) if stored.isEmpty => Array(stem)
      case _ => stored
    }
    def refuse(reason: String): Nothing = {
      arrays.foreach(_.dispose())
      throw new IllegalArgumentException(reason)
    }
    if (names.length != arrays.length) refuse(s"the arrays in $fname have no names: use load2Array")
    for (name <- names.diff(names.distinct)) refuse(s"several arrays in $fname are called $name: use load")
    names.zip(arrays).toMap
  }

  /** The arrays of a file, in its order. */
  def load2Array(fname: String): Array[NDArray] = load(fname)._2

  /**
   * Writes named arrays, in the format that `load` expects of the file's name. If that fails, a former file stays
   * whole. Only a params file keeps arrays sparse, and an `.npy` file takes one array and drops its name.
   */
  def save(fname: String, data: collection.Map[String, NDArray]): Unit = {
    val (names, arrays) = data.toVector.unzip
    write(fname, names.toArray, arrays)
  }

  /** Writes a plain list of arrays. An `.npz` file calls them `arr_0` and so on; `.safetensors` needs names. */
  def save(fname: String, data: Compat.Traversable[NDArray]): Unit = write(fname, Array.empty, data.toVector)

  /** The array that `serialize` gave these bytes for, on `cpu(0)`. */
  def deserialize(bytes: Array[Byte]): NDArray =
    NDArray.wrap(Native.call(FileNatives.deserialize(bytes)), Context.cpu())

  private def write(fname: String, names: Array[String], arrays: Vector[NDArray]): Unit =
    Native.call(FileNatives.save(fname, names, NativeResource.handles(arrays), NumpyScope.isNumpyShape))
}

private object NDArrayFiles {
  private val Npy = """(?is)(.+)\.npy""".r
}
