package org.apache.mxnet.infer.vision

import org.apache.mxnet.{Context, NDArray, Shape, UnreadableImageException}
import org.apache.mxnet.infer.{Box, Photo}
import org.apache.mxnet.internal.jni.{ModelNatives, Native}

/** A photo as a model's input. `area` is where the whole photo lies, in fractions of the tensor. */
private[infer] final case class PreparedPhoto(tensor: NDArray, photo: Size, input: Size, area: Box) {

  /** Maps corners, as fractions of the tensor, to a box within the photo. */
  def boxInPhoto(xmin: Float, ymin: Float, xmax: Float, ymax: Float): Box = {
    def within(value: Float, from: Float, to: Float) =
      math.min(1f, math.max(0f, (value - from) / (to - from)))
    def x(value: Float) = within(value, area.xmin, area.xmax)
    def y(value: Float) = within(value, area.ymin, area.ymax)
    Box(x(xmin), y(ymin), x(xmax), y(ymax))
  }
}

/** Decodes, resizes and normalises photos for one model, in the engine. Their tensors lie on `context`. */
private[infer] final class PhotoPreparer(recipe: PixelRecipe, maxPixels: Long, context: Context) {
  import recipe._

  def largestShape: Shape = layout.shapeOf(framing.largestInput)

  def fixedSize: Option[Size] = framing.fixedInput

  /** A made-up photo of a camera's proportions, as far as the limit on pixels allows. */
  def sample: Photo = {
    val shrunk = math.min(1, math.sqrt(maxPixels / (640.0 * 480)))
    val (width, height) = ((640 * shrunk).toInt max 1, (480 * shrunk).toInt max 1)
    Photo.bgr(Array.tabulate(3 * width * height)(at => (at / 7).toByte), width, height, 3, "a made-up photo")
  }

  /** The tensor joins the caller's scope. */
  def prepare(photo: Photo): PreparedPhoto = photo.withContent { content =>
    val upright = content.measure(maxPixels)
    val input = framing.inputFor(upright)
    val placement = framing.placementOf(upright)
    // A sliver whose short edge is enlarged grows without bound.
    for (
      resized <- placement.map(_.size).orElse(Some(input)) if resized.longEdge > PhotoPreparer.MaxResizedEdge
    )
      if (resized != upright && resized != framing.largestInput)
        throw new UnreadableImageException(s"its $upright pixels are too narrow to be resized to $resized")
    val rawShape = content match {
      case PhotoContent.Pixels(_, _, channels) => Array(upright.height, upright.width, channels)
      case PhotoContent.Encoded(_) => null
    }
    val area = new Array[Float](4)
    val handle = Native.call {
      ModelNatives.photoTensor(
        content.bytes,
        rawShape,
        layout.shapeOf(input).toLongs,
        layout.channelsLast,
        bgr,
        framing.isInstanceOf[Framing.Letterboxed],
        placement.map(p => Array(p.size.width, p.size.height, p.left, p.top, p.border)).orNull,
        filter.name,
        (scale.mean ++ scale.std).toArray,
        context.gpuIndex,
        area
      )
    }
    PreparedPhoto(
      NDArray.wrap(handle, context),
      upright,
      input,
      Box(area(0), area(1), area(2), area(3))
    )
  }
}

private object PhotoPreparer {
  private val MaxResizedEdge = 1 << 16
}
