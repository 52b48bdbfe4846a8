package org.apache.mxnet.infer.vision

import java.awt.color.ColorSpace
import java.awt.image.{BufferedImage, ComponentColorModel, DataBuffer}

/**
 * Reads a `BufferedImage` as the engine reads the file that it came from.
 *
 * `getRGB` will not do. It takes grey and CMYK samples for linear light, which makes them pale, applies
 * colour profiles, and overflows on wide samples.
 */
private[infer] object BufferedImages {

  /** Tightly packed rows of blue, green and red. Alpha is dropped. */
  def toBgr(image: BufferedImage): Array[Byte] = {
    val width = image.getWidth
    val rgbRow: Int => Array[Int] =
      if (holdsLevels(image)) new Levels(image).rgbRow else image.getRGB(0, _, width, 1, null, 0, width)
    val bgr = new Array[Byte](3 * width * image.getHeight)
    for (y <- 0 until image.getHeight) {
      val row = rgbRow(y)
      for (x <- 0 until width) {
        val at = 3 * (y * width + x)
        bgr(at) = row(x).toByte
        bgr(at + 1) = (row(x) >> 8).toByte
        bgr(at + 2) = (row(x) >> 16).toByte
      }
    }
    bgr
  }

  private def holdsLevels(image: BufferedImage): Boolean = {
    val space = image.getColorModel.getColorSpace
    image.getColorModel.isInstanceOf[ComponentColorModel] && (space.getType match {
      case ColorSpace.TYPE_GRAY | ColorSpace.TYPE_CMYK => true
      case ColorSpace.TYPE_RGB => space ne ColorSpace.getInstance(ColorSpace.CS_LINEAR_RGB)
      case _ => false
    })
  }

  private final class Levels(image: BufferedImage) {
    private val model = image.getColorModel
    private val (width, colours) = (image.getWidth, model.getNumColorComponents)
    private val isFloat = Set(DataBuffer.TYPE_FLOAT, DataBuffer.TYPE_DOUBLE)(model.getTransferType)
    private lazy val surveyedWhite = survey()

    def rgbRow(y: Int): Array[Int] = {
      val opacity = if (model.isAlphaPremultiplied && model.hasAlpha) Some(samples(y, colours)) else None
      val levels = Array.tabulate(colours) { band =>
        val (values, scale, scaled) = (samples(y, band), 255 / white(band), new Array[Int](width))
        for (alphas <- opacity; opaque = white(colours); x <- 0 until width) values(x) *= opaque / alphas(x)
        for (x <- 0 until width) scaled(x) = math.min(255, math.max(0, (values(x) * scale + 0.5).toInt))
        scaled
      }
      def light(colour: Int, x: Int): Int = colours match {
        case 1 => levels(0)(x)
        case 3 => levels(colour)(x)
        case _ => ((255 - levels(colour)(x)) * (255 - levels(3)(x)) + 127) / 255
      }
      val row = new Array[Int](width)
      for (x <- 0 until width) row(x) = light(0, x) << 16 | light(1, x) << 8 | light(2, x)
      row
    }

    /** Java holds unsigned 32-bit samples in its signed ints. */
    private def samples(y: Int, band: Int): Array[Double] = {
      val values = image.getRaster.getSamples(0, y, width, 1, band, new Array[Double](width))
      if (model.getTransferType == DataBuffer.TYPE_INT)
        for (x <- 0 until width) values(x) = Integer.toUnsignedLong(values(x).toInt).toDouble
      values
    }

    private def white(band: Int): Double =
      if (isFloat || model.getComponentSize(band) == 32) surveyedWhite
      else if (model.getTransferType == DataBuffer.TYPE_SHORT) Short.MaxValue.toDouble
      else ((1L << model.getComponentSize(band)) - 1).toDouble

    /** Floats and wide integers do not say what their range is. This is the engine's rule for TIFF. */
    private def survey(): Double = {
      var (largest, positive, aboveOne) = (0.0, 0L, 0L)
      for (y <- 0 until image.getHeight; band <- 0 until colours; value <- samples(y, band)) {
        if (value > largest) largest = value
        if (value > 0) positive += 1
        if (value > 1) aboveOne += 1
      }
      if (isFloat && 2 * aboveOne <= positive) 1.0
      else Seq(255.0, 65535.0).find(_ >= (if (isFloat) largest / 2 else largest)).getOrElse(4294967295.0)
    }
  }
}
