package org.apache.mxnet

import scala.collection.immutable.ListMap
import scala.language.implicitConversions

import org.slf4j.LoggerFactory

/** Common layouts: one letter for each axis, with `N` for the batch. */
object Layout {
  val UNDEFINED: String = "__undefined__"
  val NCHW: String = "NCHW"
  val NTC: String = "NTC"
  val NT: String = "NT"
  val N: String = "N"
}

/**
 * Describes one input of a model.
 *
 * @param layout one letter for each axis, such as [[Layout.NCHW]], or [[Layout.UNDEFINED]]
 */
case class DataDesc(
    name: String,
    shape: Shape,
    dtype: DType.DType = DType.Float32,
    layout: String = Layout.UNDEFINED
) {
  require(
    layout == Layout.UNDEFINED || layout.length == shape.length,
    s"the layout $layout of '$name' needs one letter for each axis of $shape"
  )

  override def toString(): String = s"DataDesc[$name,$shape,$dtype,$layout]"
}

object DataDesc {

  /**
   * The index of `N` in a layout, or 0 if the layout is absent or undefined.
   *
   * @throws IllegalArgumentException if the layout has no `N`
   */
  def getBatchAxis(layout: Option[String]): Int = layout.filter(_ != Layout.UNDEFINED) match {
    case Some(letters) =>
      require(letters.contains('N'), s"the layout $letters has no batch axis N")
      letters.indexOf('N'.toInt)
    case None =>
      LoggerFactory
        .getLogger(classOf[DataDesc])
        .warn("The layout is undefined, so axis 0 is taken as the batch")
      0
  }

  /** Float32 descriptors of undefined layout. Null gives null. */
  @deprecated("Use DataDesc", "1.3.0")
  implicit def ListMap2Descs(shapes: ListMap[String, Shape]): IndexedSeq[DataDesc] =
    Option(shapes).map(_.toIndexedSeq.map { case (name, shape) => DataDesc(name, shape) }).orNull
}
