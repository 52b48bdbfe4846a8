package org.apache.mxnet.javaapi

import scala.language.implicitConversions

import org.apache.mxnet
import org.apache.mxnet.Compat.Converters._

/** The extents of an array, for Java. It wraps the Scala `shape`. */
class Shape private[mxnet] (val shape: mxnet.Shape) {

  def this(dims: java.util.List[java.lang.Integer]) = this(mxnet.Shape(dims.asScala.map(_.intValue).toVector))

  def this(dims: Array[Int]) = this(mxnet.Shape(dims.toVector))

  def apply(dim: Int): Int = shape(dim)

  def get(dim: Int): Int = shape(dim)

  /** The number of axes. */
  def size: Int = shape.size

  /** The number of axes. */
  def length: Int = shape.length

  def drop(dim: Int): Shape = new Shape(shape.drop(dim))

  def slice(from: Int, end: Int): Shape = new Shape(shape.slice(from, end))

  /** The number of elements. */
  def product: Int = shape.product

  def head: Int = shape.head

  def toArray: Array[Int] = shape.toArray

  def toVector: java.util.List[Int] = shape.toVector.asJava

  override def toString(): String = shape.toString

  override def equals(o: Any): Boolean = o match {
    case that: Shape => shape == that.shape
    case _ => shape == o
  }

  override def hashCode(): Int = shape.hashCode
}

object Shape {
  implicit def fromShape(shape: mxnet.Shape): Shape = new Shape(shape)

  implicit def toShape(jShape: Shape): mxnet.Shape = jShape.shape
}
