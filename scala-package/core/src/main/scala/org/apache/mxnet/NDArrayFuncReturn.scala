package org.apache.mxnet

import org.apache.mxnet.internal.arrays.NDArraySigns

/** The outputs of an operator. Wherever one array is expected, it stands for the first. */
final class NDArrayFuncReturn private[mxnet] (private[mxnet] val arr: Array[NDArray])
    extends NDArraySigns
    with ResourceHolder {

  /** The first output. */
  def head: NDArray = apply(0)

  /**
   * The only output.
   *
   * @throws IllegalArgumentException if there are several
   */
  def get: NDArray = {
    require(arr.length == 1, s"the operator has ${arr.length} outputs: choose one by its index")
    head
  }

  /** Output number `i`, or null past the last. */
  def apply(i: Int): NDArray = if (i < arr.length) arr(i) else null

  override def heldResources: AnyRef = arr.clone()

  private[mxnet] override def operand: NDArray = head

  // The rest are the first output's.
  def isDisposed: Boolean = head.isDisposed
  def serialize(): Array[Byte] = head.serialize()
  def dispose(): Unit = head.dispose()
  def disposeDeps(): NDArray = head.disposeDeps()
  def disposeDepsExcept(arrs: NDArray*): NDArray = head.disposeDepsExcept(arrs: _*)
  def slice(start: Int, stop: Int): NDArray = head.slice(start, stop)
  def slice(range: (Int, Int)): NDArray = head.slice(range)
  def slice(i: Int): NDArray = head.slice(i)
  def reshape(dims: Array[Int]): NDArray = head.reshape(dims)
  def waitToRead(): Unit = head.waitToRead()
  def context: Context = head.context
  def set(value: Float): NDArray = head.set(value)
  def set(value: Double): NDArray = head.set(value)
  def set(other: NDArray): NDArray = head.set(other)
  def set(other: Array[Float]): NDArray = head.set(other)
  def set(other: Array[Double]): NDArray = head.set(other)
  def toArray: Array[Float] = head.toArray
  def toFloat64Array: Array[Double] = head.toFloat64Array
  def toScalar: Float = head.toScalar
  def toFloat64Scalar: Double = head.toFloat64Scalar
  def copyTo(other: NDArray): NDArray = head.copyTo(other)
  def copyTo(ctx: Context): NDArray = head.copyTo(ctx)
  def copy(): NDArray = head.copy()
  def shape: Shape = head.shape
  def size: Int = head.size
  def asInContext(context: Context): NDArray = head.asInContext(context)
  override def toString: String = arr.mkString("\n")
}
