package org.apache.mxnet.internal.arrays

import java.lang.reflect.{Array => AnyArray}

import scala.reflect.ClassTag

import org.apache.mxnet.Shape

/** JVM arrays of arrays of numbers, whose first elements give their shape. */
private[mxnet] final class NestedArrays(root: AnyRef) {
  require(root != null, "the source array is null")

  /** The outermost array, its first element, and so on. Bounded, since an array may contain itself. */
  private val firsts: Vector[Any] =
    Iterator
      .iterate[Any](root)(value => if (lengthOf(value) > 0) AnyArray.get(value, 0) else null)
      .takeWhile(_ != null)
      .take(256)
      .toVector

  val shape: Shape = Shape(firsts.map(lengthOf).takeWhile(_ >= 0))

  val holdsDoubles: Boolean = firsts.last.isInstanceOf[Double] || firsts.last.isInstanceOf[Array[Double]]

  def flatten[T: ClassTag]: Array[T] = {
    val values = new Array[T](shape.product)
    def copy(value: Any, depth: Int, index: Int): Unit = value match {
      case _: Float | _: Double if depth == shape.length && value.isInstanceOf[Double] == holdsDoubles =>
        AnyArray.set(values, index, value)
      case _ if depth == shape.length =>
        throw new IllegalArgumentException(
          s"the nested arrays must hold only Floats or only Doubles, not '$value'"
        )
      case _ =>
        val length = shape(depth)
        require(lengthOf(value) == length, s"the nested arrays are ragged: not all fit the shape $shape")
        if (depth == shape.length - 1 && value.getClass == values.getClass) {
          System.arraycopy(value, 0, values, index * length, length)
        } else (0 until length).foreach(i => copy(AnyArray.get(value, i), depth + 1, index * length + i))
    }
    copy(root, 0, 0)
    values
  }

  /** -1 for what is not an array. */
  private def lengthOf(value: Any): Int =
    if (value != null && value.getClass.isArray) AnyArray.getLength(value) else -1
}
