package org.apache.mxnet.cli

import java.awt.image.{BufferedImage, DataBuffer, DataBufferByte, Raster}
import java.nio.file.{Files, Path}

import org.apache.mxnet.{Image, NDArray, UnreadableImageException}
import org.apache.mxnet.infer.Detections
import org.apache.mxnet.internal.closing
import org.apache.mxnet.internal.drawing.{BoxPainter, LabelledBox}
import org.apache.mxnet.internal.jni.{Native, TransferNatives}

/** A photo with its boxes, for an encoder. The pixels stay in native memory, and pass through the heap in strips. */
private[cli] object BoxedPhoto {
  private val StripBytes = Runtime.getRuntime.maxMemory / 8

  /** The image is read-only, and lasts only as long as `use`. */
  def draw(file: Path, detections: Detections)(use: BufferedImage => Unit): Unit = {
    val (width, height) = (detections.width, detections.height)
    val count = width.toLong * height
    if (3 * count > Int.MaxValue) throw new UnreadableImageException("Java's encoders take no photo so large")
    closing(Image.decodeUprightArray(Files.readAllBytes(file), count)) { pixels =>
      if (pixels.shape(0) != height || pixels.shape(1) != width)
        throw new UnreadableImageException("the file has changed since it was scored")
      val rows = math.max(1L, StripBytes / (3L * width)).min(height.toLong).toInt
      use(new Strips(pixels, width, height, rows, detections.labelledBoxes(width, height)).image)
    }
  }

  /** Encoders read from top to bottom, so each strip is painted once. */
  private final class Strips(pixels: NDArray, width: Int, height: Int, rows: Int, boxes: Seq[LabelledBox])
      extends DataBuffer(DataBuffer.TYPE_BYTE, 3 * width * height) {
    private val strip = new BufferedImage(width, rows, BufferedImage.TYPE_3BYTE_BGR)
    private val levels = strip.getRaster.getDataBuffer.asInstanceOf[DataBufferByte].getData
    private var start = 0
    load(0)

    def image: BufferedImage =
      if (rows == height) strip
      else {
        val layout = strip.getSampleModel.createCompatibleSampleModel(width, height)
        new BufferedImage(strip.getColorModel, Raster.createWritableRaster(layout, this, null), false, null)
      }

    def getElem(bank: Int, index: Int): Int = {
      if (index < start || index - start >= levels.length) load(math.min(index / (3 * width), height - rows))
      levels(index - start) & 0xff
    }

    def setElem(bank: Int, index: Int, level: Int): Unit =
      throw new UnsupportedOperationException("the image is read-only")

    private def load(top: Int): Unit = {
      closing(pixels.slice(top, top + rows))(part =>
        Native.call(TransferNatives.readBytes(part.handle, levels))
      )
      BoxPainter.paintStrip(strip, top, height, boxes)
      start = 3 * width * top
    }
  }
}
