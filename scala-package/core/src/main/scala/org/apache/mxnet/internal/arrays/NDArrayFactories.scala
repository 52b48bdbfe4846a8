package org.apache.mxnet.internal.arrays

import java.nio.ByteBuffer

import org.apache.mxnet.{Context, DType, NDArray, Shape}
import org.apache.mxnet.internal.jni.{ArrayNatives, Native, TransferNatives}
import org.apache.mxnet.internal.memory.Lineage

/** The functions of `object NDArray` that make arrays. A null context means the thread's default. */
private[mxnet] trait NDArrayFactories {

  /** An array for the caller to fill. Its elements are 0. */
  def empty(shape: Shape, ctx: Context = null, dtype: DType.DType = DType.Float32): NDArray =
    zeros(shape, ctx, dtype)

  /** A float32 array for the caller to fill. */
  def empty(shape: Int*): NDArray = empty(Shape(shape: _*))

  /** A float32 array on a device, for the caller to fill. */
  def empty(ctx: Context, shape: Int*): NDArray = empty(Shape(shape: _*), ctx)

  /** An array of zeros. */
  def zeros(shape: Shape, ctx: Context = null, dtype: DType.DType = DType.Float32): NDArray =
    filled(shape, ctx, dtype, 0)

  /** A float32 array of zeros. */
  def zeros(shape: Int*): NDArray = zeros(Shape(shape: _*))

  /** A float32 array of zeros on a device. */
  def zeros(ctx: Context, shape: Int*): NDArray = zeros(Shape(shape: _*), ctx)

  /** An array of ones. */
  def ones(shape: Shape, ctx: Context = null, dtype: DType.DType = DType.Float32): NDArray =
    filled(shape, ctx, dtype, 1)

  /** A float32 array of ones. */
  def ones(shape: Int*): NDArray = ones(Shape(shape: _*))

  /** A float32 array of ones on a device. */
  def ones(ctx: Context, shape: Int*): NDArray = ones(Shape(shape: _*), ctx)

  /** A float32 array that holds one value throughout. */
  def full(shape: Shape, value: Float, ctx: Context = null): NDArray =
    filled(shape, ctx, DType.Float32, value.toDouble)

  /** A float64 array on a device that holds one value throughout. */
  def full(shape: Shape, value: Double, ctx: Context): NDArray = filled(shape, ctx, DType.Float64, value)

  /** A float64 array that holds one value throughout. */
  def full(shape: Shape, value: Double): NDArray = full(shape, value, null)

  /** A float32 array with a copy of the values, which are row-major. */
  def array(sourceArr: Array[Float], shape: Shape, ctx: Context = null): NDArray = {
    NDArray.requireCount(sourceArr.length, shape)
    NDArray.madeOn(ctx)(TransferNatives.fromFloats(sourceArr, shape.toLongs))
  }

  /** A float64 array on a device with a copy of the values, which are row-major. */
  def array(sourceArr: Array[Double], shape: Shape, ctx: Context): NDArray = {
    NDArray.requireCount(sourceArr.length, shape)
    NDArray.madeOn(ctx)(TransferNatives.fromDoubles(sourceArr, shape.toLongs))
  }

  /** A float64 array with a copy of the values, which are row-major. */
  def array(sourceArr: Array[Double], shape: Shape): NDArray = array(sourceArr, shape, null)

  /** An array with a copy of the buffer's remaining bytes: exactly its elements, little-endian. */
  def fromBuffer(
      source: ByteBuffer,
      shape: Shape,
      dtype: DType.DType = DType.Float32,
      ctx: Context = null
  ): NDArray = {
    val bytes = shape.product.toLong * DType.sizeOf(dtype)
    require(source.remaining == bytes, s"a $shape $dtype array takes $bytes bytes, not ${source.remaining}")
    empty(shape, ctx, dtype).set(source)
  }

  /**
   * An array from nested JVM arrays of `Float` or `Double`, which give its shape and dtype.
   *
   * @throws IllegalArgumentException if they are ragged, or hold anything else
   */
  def toNDArray(sourceArr: Array[_], ctx: Context = null): NDArray = {
    val nested = new NestedArrays(sourceArr)
    if (nested.holdsDoubles) array(nested.flatten[Double], nested.shape, ctx)
    else array(nested.flatten[Float], nested.shape, ctx)
  }

  /** A vector from `start` up to, but without, `stop`, each value `repeat` times. With no `stop`, 0 to `start`. */
  def arange(
      start: Float,
      stop: Option[Float] = None,
      step: Float = 1.0f,
      repeat: Int = 1,
      ctx: Context = Context.defaultCtx,
      dType: DType.DType = DType.Float32
  ): NDArray = {
    val attrs = Map[String, Any]("start" -> start, "step" -> step, "repeat" -> repeat, "dtype" -> dType) ++
      stop.map("stop" -> _) + ("ctx" -> Context.resolve(ctx))
    NDArray.invoke("_arange", Nil, attrs.map { case (key, value) => key -> value.toString }).head
  }

  /**
   * Joins arrays along an axis, on which alone their shapes may differ.
   *
   * @param alwaysCopy if false, a single array is returned as it is
   */
  def concatenate(arrays: collection.Seq[NDArray], axis: Int = 0, alwaysCopy: Boolean = true): NDArray = {
    require(arrays.nonEmpty, "there are no arrays to concatenate")
    val first = arrays.head
    val along = if (axis < 0) axis + first.shape.length else axis
    def others(array: NDArray) = array.shape.toVector.patch(along, Nil, 1)
    arrays.foreach { array =>
      require(along >= 0 && along < array.shape.length, s"the shape ${array.shape} has no axis $axis")
      require(
        others(array) == others(first),
        s"cannot join ${first.shape} and ${array.shape} along axis $axis"
      )
      require(array.dtype == first.dtype, s"cannot join ${first.dtype} and ${array.dtype} arrays")
    }
    if (arrays.size == 1 && !alwaysCopy) first
    else {
      val joined = NDArray.invoke("Concat", arrays, Map("dim" -> along.toString)).head
      joined.lineage = Lineage.Empty
      joined
    }
  }

  /** Joins arrays along their first axis. */
  def concatenate(arrays: NDArray*): NDArray = concatenate(arrays, 0)

  /** Fills each row of the matrix `out` with zeros and a 1 in the column that `indices` gives. Returns `out`. */
  def onehotEncode(indices: NDArray, out: NDArray): NDArray = {
    require(out.shape.length == 2, s"out must be a matrix, not of shape ${out.shape}")
    val attrs = Map("depth" -> out.shape(1).toString, "dtype" -> out.dtype.toString)
    NDArray.invokeInto("one_hot", Seq(indices), attrs, Seq(out)).head
  }

  private def filled(shape: Shape, ctx: Context, dtype: DType.DType, value: Double): NDArray = {
    val device = Context.resolve(ctx)
    NDArray.wrap(Native.call(ArrayNatives.create(shape.toLongs, dtype.id, value, device.gpuIndex)), device)
  }
}
