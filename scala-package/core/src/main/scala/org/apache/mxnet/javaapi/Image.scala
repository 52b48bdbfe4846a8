package org.apache.mxnet.javaapi

import java.awt.image.BufferedImage
import java.io.InputStream

import org.apache.mxnet.{Image => ScalaImage}
import org.apache.mxnet.Compat.Converters._

/** [[org.apache.mxnet.Image]] for Java. `flag` is 1 for three channels and 0 for grey. */
object Image {

  /** Decodes a photo to uint8 `(height, width, channels)`. */
  def imDecode(buf: Array[Byte], flag: Int, toRGB: Boolean): NDArray =
    ScalaImage.imDecode(buf, flag, toRGB, None)

  /** Decodes a photo to RGB. */
  def imDecode(buf: Array[Byte]): NDArray = imDecode(buf, 1, toRGB = true)

  /** Decodes the rest of a stream, and leaves it open. */
  def imDecode(inputStream: InputStream, flag: Int, toRGB: Boolean): NDArray =
    ScalaImage.imDecode(inputStream, flag, toRGB)

  /** Decodes the rest of a stream to RGB, and leaves it open. */
  def imDecode(inputStream: InputStream): NDArray = imDecode(inputStream, 1, toRGB = true)

  /** Decodes a file to uint8 `(height, width, channels)`. */
  def imRead(filename: String, flag: Int, toRGB: Boolean): NDArray =
    ScalaImage.imRead(filename, Some(flag), Some(toRGB))

  /** Decodes a file to RGB. */
  def imRead(filename: String): NDArray = imRead(filename, 1, toRGB = true)

  /** Resizes with OpenCV's filter `interp`: 0 nearest, 1 or null bilinear, 2 bicubic, 3 area, 4 Lanczos. */
  def imResize(src: NDArray, w: Int, h: Int, interp: Integer): NDArray =
    ScalaImage.imResize(src, w, h, Option(interp).map(_.intValue))

  /** Resizes bilinearly. */
  def imResize(src: NDArray, w: Int, h: Int): NDArray = imResize(src, w, h, null)

  /** A copy of the `w` by `h` rectangle whose top left corner is at `x0`, `y0`. */
  def fixedCrop(src: NDArray, x0: Int, y0: Int, w: Int, h: Int): NDArray =
    ScalaImage.fixedCrop(src, x0, y0, w, h)

  /** Copies uint8 RGB pixels into an image. */
  def toImage(src: NDArray): BufferedImage = ScalaImage.toImage(src)

  /** Draws boxes in place, each a map of `xmin`, `ymin`, `xmax` and `ymax` in pixels. `names` may be null. */
  def drawBoundingBox(
      src: BufferedImage,
      coordinate: java.util.List[java.util.Map[String, Integer]],
      names: java.util.List[String]
  ): Unit = {
    val boxes = coordinate.asScala.map(_.asScala.map { case (key, pixel) => key -> pixel.intValue }.toMap)
    ScalaImage.drawBoundingBox(src, boxes.toArray, Option(names).map(_.asScala.toArray))
  }
}
