package org.apache.mxnet.javaapi

import scala.language.implicitConversions

import org.apache.mxnet
import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.javaapi.Context.toContext

/**
 * An array, for Java. It wraps the Scala array `nd`, whose documentation applies, and lives as long as that does.
 * Operators are static methods: `NDArray.dot(new dotParam(a, b))[0]`.
 */
class NDArray private[mxnet] (val nd: mxnet.NDArray) extends AutoCloseable with mxnet.ResourceHolder {

  /** A float32 array holding a copy of `arr`. A null context is the default one. */
  def this(arr: Array[Float], shape: Shape, ctx: Context) =
    this(mxnet.NDArray.array(arr, shape.shape, toContext(ctx)))

  /** A float64 array holding a copy of `arr`. */
  def this(arr: Array[Double], shape: Shape, ctx: Context) =
    this(mxnet.NDArray.array(arr, shape.shape, toContext(ctx)))

  /** A float32 array holding a copy of `arr`. */
  def this(arr: java.util.List[java.lang.Float], shape: Shape, ctx: Context) =
    this(arr.asScala.iterator.map(_.floatValue).toArray, shape, ctx)

  def shape: Shape = new Shape(nd.shape)

  /** The number of elements. */
  def size: Int = nd.size

  def dtype: DType.DType = nd.dtype

  def context: Context = new Context(nd.context)

  def toArray: Array[Float] = nd.toArray

  def toFloat64Array: Array[Double] = nd.toFloat64Array

  def toScalar: Float = nd.toScalar

  def toFloat64Scalar: Double = nd.toFloat64Scalar

  def serialize(): Array[Byte] = nd.serialize()

  def waitToRead(): Unit = nd.waitToRead()

  /** Frees the array now. */
  def dispose(): Unit = nd.dispose()

  /** The same as `dispose`, for try-with-resources. */
  override def close(): Unit = nd.dispose()

  /** Disposes every array that this one was computed from. */
  def disposeDeps(): NDArray = { nd.disposeDeps(); this }

  /** Like `disposeDeps`, but spares `arr` and what they were computed from. */
  def disposeDepsExcept(arr: Array[NDArray]): NDArray = {
    nd.disposeDepsExcept(arr.toVector.map(_.nd): _*)
    this
  }

  /** A view of the rows from `start` up to `stop`. */
  def slice(start: Int, stop: Int): NDArray = new NDArray(nd.slice(start, stop))

  /** A view of one row that keeps the first axis. */
  def slice(i: Int): NDArray = new NDArray(nd.slice(i))

  /** A view of one row that drops the first axis. */
  def at(idx: Int): NDArray = new NDArray(nd.at(idx))

  /** A view with other extents. */
  def reshape(dims: Array[Int]): NDArray = new NDArray(nd.reshape(dims))

  /** A transposed copy. */
  def T: NDArray = new NDArray(nd.T)

  def asType(dtype: DType.DType): NDArray = new NDArray(nd.asType(dtype))

  def asInContext(context: Context): NDArray = new NDArray(nd.asInContext(toContext(context)))

  def copy(): NDArray = new NDArray(nd.copy())

  /** Overwrites `other`, and returns it. */
  def copyTo(other: NDArray): NDArray = { nd.copyTo(other.nd); other }

  def copyTo(ctx: Context): NDArray = new NDArray(nd.copyTo(toContext(ctx)))

  /** Overwrites every element, and returns this array. */
  def set(value: Float): NDArray = { nd.set(value); this }
  def set(value: Double): NDArray = { nd.set(value); this }
  def set(other: NDArray): NDArray = { nd.set(other.nd); this }
  def set(other: Array[Float]): NDArray = { nd.set(other); this }
  def set(other: Array[Double]): NDArray = { nd.set(other); this }

  /** The element-wise sum, as a new array. */
  def add(other: NDArray): NDArray = new NDArray(nd + other.nd)
  def add(other: Float): NDArray = new NDArray(nd + other)
  def add(other: Double): NDArray = new NDArray(nd + other)

  /** Overwrites this array with the element-wise sum, and returns it. */
  def addInplace(other: NDArray): NDArray = { nd += other.nd; this }
  def addInplace(other: Float): NDArray = { nd += other; this }
  def addInplace(other: Double): NDArray = { nd += other; this }

  /** The element-wise difference, as a new array. */
  def subtract(other: NDArray): NDArray = new NDArray(nd - other.nd)
  def subtract(other: Float): NDArray = new NDArray(nd - other)
  def subtract(other: Double): NDArray = new NDArray(nd - other)

  /** Overwrites this array with the element-wise difference, and returns it. */
  def subtractInplace(other: NDArray): NDArray = { nd -= other.nd; this }
  def subtractInplace(other: Float): NDArray = { nd -= other; this }
  def subtractInplace(other: Double): NDArray = { nd -= other; this }

  /** The element-wise product, as a new array. */
  def multiply(other: NDArray): NDArray = new NDArray(nd * other.nd)
  def multiply(other: Float): NDArray = new NDArray(nd * other)
  def multiply(other: Double): NDArray = new NDArray(nd * other)

  /** Overwrites this array with the element-wise product, and returns it. */
  def multiplyInplace(other: NDArray): NDArray = { nd *= other.nd; this }
  def multiplyInplace(other: Float): NDArray = { nd *= other; this }
  def multiplyInplace(other: Double): NDArray = { nd *= other; this }

  /** The element-wise quotient, as a new array. */
  def div(other: NDArray): NDArray = new NDArray(nd / other.nd)
  def div(other: Float): NDArray = new NDArray(nd / other)
  def div(other: Double): NDArray = new NDArray(nd / other)

  /** Overwrites this array with the element-wise quotient, and returns it. */
  def divInplace(other: NDArray): NDArray = { nd /= other.nd; this }
  def divInplace(other: Float): NDArray = { nd /= other; this }
  def divInplace(other: Double): NDArray = { nd /= other; this }

  /** The element-wise power, as a new array. */
  def pow(other: NDArray): NDArray = new NDArray(nd ** other.nd)
  def pow(other: Float): NDArray = new NDArray(nd ** other)
  def pow(other: Double): NDArray = new NDArray(nd ** other)

  /** Overwrites this array with the element-wise power, and returns it. */
  def powInplace(other: NDArray): NDArray = { nd **= other.nd; this }
  def powInplace(other: Float): NDArray = { nd **= other; this }
  def powInplace(other: Double): NDArray = { nd **= other; this }

  /** The element-wise remainder, as a new array. */
  def mod(other: NDArray): NDArray = new NDArray(nd % other.nd)
  def mod(other: Float): NDArray = new NDArray(nd % other)
  def mod(other: Double): NDArray = new NDArray(nd % other)

  /** Overwrites this array with the element-wise remainder, and returns it. */
  def modInplace(other: NDArray): NDArray = { nd %= other.nd; this }
  def modInplace(other: Float): NDArray = { nd %= other; this }
  def modInplace(other: Double): NDArray = { nd %= other; this }

  /** 1 where this array is greater, and 0 elsewhere. */
  def greater(other: NDArray): NDArray = new NDArray(nd > other.nd)
  def greater(other: Float): NDArray = new NDArray(nd > other)
  def greater(other: Double): NDArray = new NDArray(nd > other)

  /** 1 where this array is greater or equal, and 0 elsewhere. */
  def greaterEqual(other: NDArray): NDArray = new NDArray(nd >= other.nd)
  def greaterEqual(other: Float): NDArray = new NDArray(nd >= other)
  def greaterEqual(other: Double): NDArray = new NDArray(nd >= other)

  /** 1 where this array is less, and 0 elsewhere. */
  def lesser(other: NDArray): NDArray = new NDArray(nd < other.nd)
  def lesser(other: Float): NDArray = new NDArray(nd < other)
  def lesser(other: Double): NDArray = new NDArray(nd < other)

  /** 1 where this array is less or equal, and 0 elsewhere. */
  def lesserEqual(other: NDArray): NDArray = new NDArray(nd <= other.nd)
  def lesserEqual(other: Float): NDArray = new NDArray(nd <= other)
  def lesserEqual(other: Double): NDArray = new NDArray(nd <= other)

  override def heldResources: AnyRef = nd

  override def toString: String = nd.toString

  override def equals(obj: Any): Boolean = obj match {
    case that: NDArray => nd.equals(that.nd)
    case _ => nd.equals(obj)
  }

  override def hashCode(): Int = nd.hashCode
}

object NDArray extends NDArrayBase {
  implicit def fromNDArray(nd: mxnet.NDArray): NDArray = new NDArray(nd)

  implicit def toNDArray(jnd: NDArray): mxnet.NDArray = jnd.nd

  def waitall(): Unit = mxnet.NDArray.waitall()

  /** Overwrites each row of `out` with the one-hot code of its index, and returns `out`. */
  def onehotEncode(indices: NDArray, out: NDArray): NDArray = {
    mxnet.NDArray.onehotEncode(indices.nd, out.nd)
    out
  }

  /** A new array to be filled in; float32 where no type is given. A null context is the default one. */
  def empty(shape: Shape, ctx: Context, dtype: DType.DType): NDArray =
    new NDArray(mxnet.NDArray.empty(shape.shape, toContext(ctx), dtype))
  def empty(ctx: Context, shape: Array[Int]): NDArray = empty(new Shape(shape), ctx, DType.Float32)
  def empty(ctx: Context, shape: java.util.List[java.lang.Integer]): NDArray =
    empty(new Shape(shape), ctx, DType.Float32)

  /** A new array of zeros; float32 where no type is given. A null context is the default one. */
  def zeros(shape: Shape, ctx: Context, dtype: DType.DType): NDArray =
    new NDArray(mxnet.NDArray.zeros(shape.shape, toContext(ctx), dtype))
  def zeros(ctx: Context, shape: Array[Int]): NDArray = zeros(new Shape(shape), ctx, DType.Float32)
  def zeros(ctx: Context, shape: java.util.List[java.lang.Integer]): NDArray =
    zeros(new Shape(shape), ctx, DType.Float32)

  /** A new array of ones; float32 where no type is given. A null context is the default one. */
  def ones(shape: Shape, ctx: Context, dtype: DType.DType): NDArray =
    new NDArray(mxnet.NDArray.ones(shape.shape, toContext(ctx), dtype))
  def ones(ctx: Context, shape: Array[Int]): NDArray = ones(new Shape(shape), ctx, DType.Float32)
  def ones(ctx: Context, shape: java.util.List[java.lang.Integer]): NDArray =
    ones(new Shape(shape), ctx, DType.Float32)

  /** A new array of one value: float32 for a `float`, and float64 for a `double`. */
  def full(shape: Shape, value: Float, ctx: Context): NDArray =
    new NDArray(mxnet.NDArray.full(shape.shape, value, toContext(ctx)))
  def full(shape: Shape, value: Double, ctx: Context): NDArray =
    new NDArray(mxnet.NDArray.full(shape.shape, value, toContext(ctx)))

  /** A float32 array holding a copy of `sourceArr`. */
  def array(sourceArr: java.util.List[java.lang.Float], shape: Shape, ctx: Context = null): NDArray =
    new NDArray(sourceArr, shape, ctx)

  /** A float64 array holding a copy of `sourceArr`. */
  def arrayWithDouble(
      sourceArr: java.util.List[java.lang.Double],
      shape: Shape,
      ctx: Context = null
  ): NDArray =
    new NDArray(sourceArr.asScala.iterator.map(_.doubleValue).toArray, shape, ctx)

  /** The values from `start` up to `stop`, `step` apart, each `repeat` times. */
  def arange(start: Float, stop: Float, step: Float, repeat: Int, ctx: Context, dType: DType.DType): NDArray =
    new NDArray(mxnet.NDArray.arange(start, Some(stop), step, repeat, toContext(ctx), dType))

  /** `lhs` to the power of `rhs`, element by element. */
  def power(lhs: NDArray, rhs: NDArray): NDArray = new NDArray(mxnet.NDArray.power(lhs.nd, rhs.nd))
  def power(lhs: NDArray, rhs: Float): NDArray = new NDArray(mxnet.NDArray.power(lhs.nd, rhs))
  def power(lhs: Float, rhs: NDArray): NDArray = new NDArray(mxnet.NDArray.power(lhs, rhs.nd))
  def power(lhs: NDArray, rhs: Double): NDArray = new NDArray(mxnet.NDArray.power(lhs.nd, rhs))
  def power(lhs: Double, rhs: NDArray): NDArray = new NDArray(mxnet.NDArray.power(lhs, rhs.nd))

  /** The larger of the two, element by element. */
  def maximum(lhs: NDArray, rhs: NDArray): NDArray = new NDArray(mxnet.NDArray.maximum(lhs.nd, rhs.nd))
  def maximum(lhs: NDArray, rhs: Float): NDArray = new NDArray(mxnet.NDArray.maximum(lhs.nd, rhs))
  def maximum(lhs: Float, rhs: NDArray): NDArray = new NDArray(mxnet.NDArray.maximum(lhs, rhs.nd))
  def maximum(lhs: NDArray, rhs: Double): NDArray = new NDArray(mxnet.NDArray.maximum(lhs.nd, rhs))
  def maximum(lhs: Double, rhs: NDArray): NDArray = new NDArray(mxnet.NDArray.maximum(lhs, rhs.nd))

  /** The smaller of the two, element by element. */
  def minimum(lhs: NDArray, rhs: NDArray): NDArray = new NDArray(mxnet.NDArray.minimum(lhs.nd, rhs.nd))
  def minimum(lhs: NDArray, rhs: Float): NDArray = new NDArray(mxnet.NDArray.minimum(lhs.nd, rhs))
  def minimum(lhs: Float, rhs: NDArray): NDArray = new NDArray(mxnet.NDArray.minimum(lhs, rhs.nd))
  def minimum(lhs: NDArray, rhs: Double): NDArray = new NDArray(mxnet.NDArray.minimum(lhs.nd, rhs))
  def minimum(lhs: Double, rhs: NDArray): NDArray = new NDArray(mxnet.NDArray.minimum(lhs, rhs.nd))

  /** 1 where `lhs == rhs`, and 0 elsewhere. */
  def equal(lhs: NDArray, rhs: NDArray): NDArray = new NDArray(mxnet.NDArray.equal(lhs.nd, rhs.nd))
  def equal(lhs: NDArray, rhs: Float): NDArray = new NDArray(mxnet.NDArray.equal(lhs.nd, rhs))
  def equal(lhs: NDArray, rhs: Double): NDArray = new NDArray(mxnet.NDArray.equal(lhs.nd, rhs))

  /** 1 where `lhs != rhs`, and 0 elsewhere. */
  def notEqual(lhs: NDArray, rhs: NDArray): NDArray = new NDArray(mxnet.NDArray.notEqual(lhs.nd, rhs.nd))
  def notEqual(lhs: NDArray, rhs: Float): NDArray = new NDArray(mxnet.NDArray.notEqual(lhs.nd, rhs))
  def notEqual(lhs: NDArray, rhs: Double): NDArray = new NDArray(mxnet.NDArray.notEqual(lhs.nd, rhs))

  /** 1 where `lhs > rhs`, and 0 elsewhere. */
  def greater(lhs: NDArray, rhs: NDArray): NDArray = new NDArray(mxnet.NDArray.greater(lhs.nd, rhs.nd))
  def greater(lhs: NDArray, rhs: Float): NDArray = new NDArray(mxnet.NDArray.greater(lhs.nd, rhs))
  def greater(lhs: NDArray, rhs: Double): NDArray = new NDArray(mxnet.NDArray.greater(lhs.nd, rhs))

  /** 1 where `lhs >= rhs`, and 0 elsewhere. */
  def greaterEqual(lhs: NDArray, rhs: NDArray): NDArray = new NDArray(
    mxnet.NDArray.greaterEqual(lhs.nd, rhs.nd)
  )
  def greaterEqual(lhs: NDArray, rhs: Float): NDArray = new NDArray(mxnet.NDArray.greaterEqual(lhs.nd, rhs))
  def greaterEqual(lhs: NDArray, rhs: Double): NDArray = new NDArray(mxnet.NDArray.greaterEqual(lhs.nd, rhs))

  /** 1 where `lhs < rhs`, and 0 elsewhere. */
  def lesser(lhs: NDArray, rhs: NDArray): NDArray = new NDArray(mxnet.NDArray.lesser(lhs.nd, rhs.nd))
  def lesser(lhs: NDArray, rhs: Float): NDArray = new NDArray(mxnet.NDArray.lesser(lhs.nd, rhs))
  def lesser(lhs: NDArray, rhs: Double): NDArray = new NDArray(mxnet.NDArray.lesser(lhs.nd, rhs))

  /** 1 where `lhs <= rhs`, and 0 elsewhere. */
  def lesserEqual(lhs: NDArray, rhs: NDArray): NDArray = new NDArray(
    mxnet.NDArray.lesserEqual(lhs.nd, rhs.nd)
  )
  def lesserEqual(lhs: NDArray, rhs: Float): NDArray = new NDArray(mxnet.NDArray.lesserEqual(lhs.nd, rhs))
  def lesserEqual(lhs: NDArray, rhs: Double): NDArray = new NDArray(mxnet.NDArray.lesserEqual(lhs.nd, rhs))
}
