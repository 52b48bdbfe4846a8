package org.apache.mxnet.infer.vision

import java.awt.image.{BufferedImage, DataBufferByte}

import org.apache.mxnet.{Image, UnreadableImageException}
import org.apache.mxnet.internal.jni.{ModelNatives, Native}

/** What a `Photo` holds, in one of the two forms that the engine takes. */
private[infer] sealed abstract class PhotoContent {
  def bytes: Array[Byte]

  /** The size once upright. Refuses more than `maxPixels` without decoding anything. */
  def measure(maxPixels: Long): Size

  /** A new upright image to draw on. */
  def toCanvas(maxPixels: Long): BufferedImage
}

private[infer] object PhotoContent {
  final case class Encoded(bytes: Array[Byte]) extends PhotoContent {
    def measure(maxPixels: Long): Size = {
      val size = Native.call(ModelNatives.photoSize(bytes, maxPixels))
      Size(size(0), size(1))
    }

    def toCanvas(maxPixels: Long): BufferedImage = Image.decodeUpright(bytes, maxPixels)
  }

  /** Tightly packed rows of grey, BGR or BGRA pixels. */
  final case class Pixels(bytes: Array[Byte], size: Size, channels: Int) extends PhotoContent {
    private val count = size.width.toLong * size.height

    if (!Set(1, 3, 4)(channels)) refuse(s"a pixel has 1, 3 or 4 channels, not $channels")
    if (size.width < 1 || size.height < 1 || count > bytes.length || count * channels != bytes.length)
      refuse(s"${bytes.length} bytes do not make $size pixels of $channels channels")

    def measure(maxPixels: Long): Size =
      if (count > maxPixels) refuse(s"its $size pixels exceed the limit of $maxPixels") else size

    def toCanvas(maxPixels: Long): BufferedImage = {
      val canvas = new BufferedImage(size.width, size.height, BufferedImage.TYPE_3BYTE_BGR)
      val bgr = storageOf(canvas)
      for (i <- bgr.indices) bgr(i) = bytes(i / 3 * channels + i % 3 % channels)
      canvas
    }
  }

  object Pixels {
    def of(image: BufferedImage): Pixels = {
      val size = Size(image.getWidth, image.getHeight)
      val length = 3L * size.width * size.height
      if (length > Int.MaxValue) refuse(s"its $size pixels do not fit one array")
      // A sub-image shares the longer storage of its parent.
      val isPacked = image.getType == BufferedImage.TYPE_3BYTE_BGR && storageOf(image).length == length
      Pixels(if (isPacked) storageOf(image) else BufferedImages.toBgr(image), size, 3)
    }
  }

  private def storageOf(image: BufferedImage): Array[Byte] =
    image.getRaster.getDataBuffer.asInstanceOf[DataBufferByte].getData

  private def refuse(reason: String): Nothing = throw new UnreadableImageException(reason)
}
