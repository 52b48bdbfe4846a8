package org.apache.mxnet

import scala.annotation.varargs

/** The extents of an array's axes, outermost first. Immutable. */
@SerialVersionUID(1L)
class Shape(dims: Compat.Traversable[Int]) extends Serializable {
  private val extents: Array[Int] = dims.toArray.clone()

  /** A shape with these extents. */
  def this(dims: Int*) = this(dims: Compat.Traversable[Int])

  /** The extent of an axis. */
  def apply(dim: Int): Int = extents(dim)

  /** The extent of an axis, for Java. */
  def get(dim: Int): Int = extents(dim)

  /** The number of axes. */
  def size: Int = extents.length

  /** The number of axes. */
  def length: Int = extents.length

  /** This shape without its first `dim` axes. */
  def drop(dim: Int): Shape = new Shape(extents.drop(dim))

  /** The axes from `from` up to, but without, `end`. */
  def slice(from: Int, end: Int): Shape = new Shape(extents.slice(from, end))

  /**
   * The number of elements: 1 for `Shape()`.
   *
   * @throws IllegalArgumentException if an `Int` cannot hold it
   */
  def product: Int = {
    // A Double holds every product that fits an Int exactly, and never wraps round.
    var count = 1.0
    var axis = 0
    while (axis < extents.length) {
      count = if (extents(axis) == 0) 0.0 else count * extents(axis)
      axis += 1
    }
    require(count.isValidInt, s"the shape $this has more than ${Int.MaxValue} elements")
    count.toInt
  }

  /** The extent of the first axis. */
  def head: Int = extents.head

  /** This shape's axes, then the other's. */
  def ++(other: Shape): Shape = new Shape(extents ++ other.extents)

  /** A copy of the extents. */
  def toArray: Array[Int] = extents.clone()

  /** The extents. */
  def toVector: Vector[Int] = extents.toVector

  private[mxnet] def toLongs: Array[Long] = extents.map(_.toLong)

  override def toString(): String = extents.mkString("(", ",", ")")

  override def equals(o: Any): Boolean = o match {
    case other: Shape => java.util.Arrays.equals(extents, other.extents)
    case _ => false
  }

  override def hashCode(): Int = toVector.hashCode
}

object Shape {

  /** A shape with these extents. */
  def apply(dims: Int*): Shape = new Shape(dims: _*)

  /** A shape with these extents. */
  def apply(dims: Compat.Traversable[Int]): Shape = new Shape(dims)

  /** A shape with these extents, for Java. */
  @varargs def create(dims: Int*): Shape = new Shape(dims: _*)

  private[mxnet] def fromLongs(dims: Array[Long]): Shape = {
    if (!dims.forall(_.isValidInt)) {
      throw new MXNetError(s"the shape ${dims.mkString("(", ",", ")")} has an axis beyond ${Int.MaxValue}")
    }
    new Shape(dims.map(_.toInt))
  }
}
