package org.apache.mxnet.infer.legacy

import java.awt.image.BufferedImage

import org.apache.mxnet.{Compat, Context, DType, DataDesc, NDArray, Shape}
import org.apache.mxnet.infer.vision.{InputLayout, Size}
import org.apache.mxnet.internal.closing

/** MXNet's preprocessing: stretched by nearest neighbour over black, as red, green and blue from 0 to 255. */
private[infer] final class ImageInput(desc: DataDesc) {
  val layout: InputLayout =
    Seq(InputLayout.Planes, InputLayout.Interleaved).find(_.name == desc.layout).getOrElse {
      throw new IllegalArgumentException(s"an image input needs the layout NCHW or NHWC, but is $desc")
    }
  val size: Size = layout.sizeOf(desc.shape)

  def batchOf(images: Compat.Traversable[BufferedImage], dtype: DType.DType): NDArray = {
    val all = images.toVector
    require(all.nonEmpty, "the batch holds no image")
    val samples = all.map { image =>
      val stretched = ImageInput.stretch(image, size)
      ImageInput.toArray(stretched, layout.shapeOf(size), layout, dtype)
    }
    if (samples.size == 1) samples.head else NDArray.concatenate(samples)
  }
}

private[infer] object ImageInput {
  def first(descriptors: scala.collection.IndexedSeq[DataDesc]): ImageInput = {
    require(descriptors.nonEmpty, "an image model needs an input descriptor")
    new ImageInput(descriptors.head)
  }

  def stretch(image: BufferedImage, size: Size): BufferedImage = {
    requireImage(image)
    val stretched = new BufferedImage(size.width, size.height, BufferedImage.TYPE_INT_RGB)
    val graphics = stretched.createGraphics()
    try graphics.drawImage(image, 0, 0, size.width, size.height, null)
    finally graphics.dispose()
    stretched
  }

  def toArray(image: BufferedImage, shape: Shape, layout: InputLayout, dtype: DType.DType): NDArray = {
    requireImage(image)
    val (width, height) = (image.getWidth, image.getHeight)
    val pixels =
      if (image.getType == BufferedImage.TYPE_INT_RGB)
        image.getRaster.getDataElements(0, 0, width, height, null).asInstanceOf[Array[Int]]
      else image.getRGB(0, 0, width, height, null, 0, width)
    require(
      shape.toLongs.product == 3L * pixels.length,
      s"the three channels of a ${width}x$height image do not fill the shape $shape"
    )
    val (pixelStep, channelStep) = if (layout.channelsLast) (3, 1) else (1, pixels.length)
    val values = new Array[Float](3 * pixels.length)
    for (channel <- 0 until 3; i <- pixels.indices)
      values(i * pixelStep + channel * channelStep) = (pixels(i) >> (16 - 8 * channel) & 0xff).toFloat
    val floats = NDArray.array(values, shape, Context.cpu())
    if (dtype == DType.Float32) floats else closing(floats)(_.asType(dtype))
  }

  private def requireImage(image: BufferedImage): Unit =
    require(image != null, "the image is null, which is what ImageIO gives for a file that it cannot decode")
}
