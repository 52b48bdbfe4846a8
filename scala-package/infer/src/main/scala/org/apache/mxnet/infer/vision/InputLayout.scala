package org.apache.mxnet.infer.vision

import org.apache.mxnet.{MXNetError, Shape}
import org.apache.mxnet.infer.loading.NativeModel
import org.apache.mxnet.internal.jni.NativeMemoryExhausted

/** How a model wants one photo laid out. */
private[mxnet] final case class InputLayout(channelsLast: Boolean, channels: Int) {
  def name: String = if (channelsLast) "NHWC" else "NCHW"

  def shapeOf(size: Size): Shape =
    if (channelsLast) Shape(1, size.height, size.width, channels)
    else Shape(1, channels, size.height, size.width)

  def sizeOf(shape: Shape): Size = if (channelsLast) Size(shape(2), shape(1)) else Size(shape(3), shape(2))
}

private[mxnet] object InputLayout {
  val Planes: InputLayout = InputLayout(channelsLast = false, channels = 3)

  /** What GluonCV exports by default: the graph normalises and transposes. */
  val Interleaved: InputLayout = InputLayout(channelsLast = true, channels = 3)
  private val Known = Seq(Planes, Interleaved, Planes.copy(channels = 1), Interleaved.copy(channels = 1))

  /** The photo size in a shape whose unknown extents are 0, if it gives one. */
  def sizeIn(extents: Seq[Int]): Option[Size] =
    Known.iterator
      .filter(layout => extents.size == 4 && extents(if (layout.channelsLast) 3 else 1) == layout.channels)
      .map(_.sizeOf(Shape(extents: _*)))
      .find(size => size.width > 0 && size.height > 0)

  /** The first layout that the model's weights accept at `size`. */
  def of(model: NativeModel, size: Size): InputLayout = {
    def objection(layout: InputLayout): Option[String] =
      try {
        model.outputShapes(Seq(layout.shapeOf(size)))
        None
      } catch {
        case failure: MXNetError if !failure.isInstanceOf[NativeMemoryExhausted] => Some(failure.err)
      }

    Known.find(objection(_).isEmpty).getOrElse {
      val reasons =
        Seq(Planes, Interleaved).flatMap(layout => objection(layout).map(s"As ${layout.name}, " + _))
      throw new MXNetError(s"the model ${model.name} cannot take a $size photo. ${reasons.mkString(". ")}")
    }
  }
}
