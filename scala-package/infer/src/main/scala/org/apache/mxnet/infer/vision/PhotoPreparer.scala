package org.apache.mxnet.infer.vision

import org.apache.mxnet.{Context, NDArray, Shape}
import org.apache.mxnet.infer.{Box, Detr, ModelOptions, Photo, PhotoContent}
import org.apache.mxnet.internal.jni.{ModelNatives, Native}
import org.slf4j.LoggerFactory

/** A photo as a model's input. `area` is the part of the tensor that the photo fills; the rest is border. */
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

/**
 * Decodes, resizes and normalises photos for one model, in the engine.
 *
 * @param size the input's size; only DETR has none, and follows each photo's proportions
 */
private[infer] final class PhotoPreparer(
    options: ModelOptions.Values,
    layout: InputLayout,
    size: Option[Size],
    isDetr: Boolean
) {
  private val maxPixels = options.maxPixels.getOrElse(ModelOptions.defaultMaxPixels)
  private val mean = options.mean.getOrElse(if (isDetr) Detr.Mean else Vector.fill(3)(0f))
  private val std = options.std.getOrElse(if (isDetr) Detr.Std else Vector.fill(3)(1f))

  if ((mean ++ std).forall(value => value > 0 && value < 1))
    LoggerFactory
      .getLogger(classOf[ModelOptions])
      .warn("The mean and std look like fractions, but pixel values run from 0 to 255: multiply both by 255.")

  /** An input shape by which to judge the model before any photo is seen. */
  def trialShape: Shape = layout.shapeOf(size.getOrElse(PhotoPreparer.TrialDetrSize))

  /** The tensor joins the caller's scope. */
  def prepare(photo: Photo): PreparedPhoto = photo.withContent { content =>
    val upright = content.measure(maxPixels)
    // DETR takes any shape, so it needs no border to keep a photo's proportions.
    val input = size.fold(Detr.inputSize(upright)) { bounds =>
      if (isDetr && options.keepAspect) upright.fittedInto(bounds) else bounds
    }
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
        options.bgr,
        options.keepAspect && !isDetr,
        isDetr,
        (mean ++ std).toArray,
        area
      )
    }
    PreparedPhoto(
      NDArray.wrap(handle, Context.cpu()),
      upright,
      input,
      Box(area(0), area(1), area(2), area(3))
    )
  }
}

private object PhotoPreparer {

  /** Small, since planning it is all the use that it gets. */
  private val TrialDetrSize = Size(64, 64)
}
