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

  /** The layout of a shape whose unknown extents are 0, if it shows one. */
  def in(extents: Seq[Int]): Option[InputLayout] =
    Known.find(layout => extents.size == 4 && extents(if (layout.channelsLast) 3 else 1) == layout.channels)

  /** The photo size in such a shape, if it gives one. */
  def sizeIn(extents: Seq[Int]): Option[Size] =
    in(extents).map(_.sizeOf(Shape(extents: _*))).filter(_.shortEdge > 0)

  /** The first layout that the model's weights accept at `size`, starting with the `stated` one. */
  def of(model: NativeModel, size: Size, stated: Option[InputLayout]): InputLayout = {
    def firstOutput(layout: InputLayout): Either[String, Shape] =
      try Right(model.outputShapes(PhotoInputs.shapes(model, layout.shapeOf(size))).head)
      catch {
        case failure: MXNetError if !failure.isInstanceOf[NativeMemoryExhausted] => Left(failure.err)
      }
    // A grey model that starts by reshaping would take three colours for three photos.
    def seesOnePhoto(output: Shape) = output.length < 2 || output(0) == 1

    val layouts = (stated.toVector ++ Known).distinct
    layouts.find(firstOutput(_).exists(seesOnePhoto)).orElse(layouts.find(firstOutput(_).isRight)).getOrElse {
      val reasons = Seq(Planes, Interleaved).flatMap { layout =>
        firstOutput(layout).left.toOption.map(s"As ${layout.name}, " + _)
      }
      throw new MXNetError(s"the model ${model.name} cannot take a $size photo. ${reasons.mkString(". ")}")
    }
  }
}
