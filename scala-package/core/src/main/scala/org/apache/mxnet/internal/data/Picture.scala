package org.apache.mxnet.internal.data

import java.nio.ByteBuffer

import org.apache.mxnet.{Context, DType, Image, MXNetError, NDArray, ResourceScope, Shape}

/** Rows of 8-bit pixels in the heap: grey, or red, green and blue. Filters have OpenCV's numbers. */
private[data] final class Picture(
    val width: Int,
    val height: Int,
    val channels: Int,
    val pixels: Array[Byte]
) {

  def resized(toWidth: Int, toHeight: Int, filter: Int): Picture =
    if (toWidth == width && toHeight == height) this
    else
      Picture.of {
        val source = NDArray.fromBuffer(
          ByteBuffer.wrap(pixels),
          Shape(height, width, channels),
          DType.UInt8,
          Context.cpu()
        )
        Image.imResize(source, toWidth, toHeight, Some(filter))
      }

  def cropped(left: Int, top: Int, toWidth: Int, toHeight: Int): Picture = {
    val result = blank(toWidth, toHeight, 0)
    val length = toWidth * channels
    for (y <- 0 until toHeight)
      System.arraycopy(pixels, ((top + y) * width + left) * channels, result.pixels, y * length, length)
    result
  }

  def padded(border: Int, level: Int): Picture = {
    val result = blank(width + 2 * border, height + 2 * border, level)
    val length = width * channels
    for (y <- 0 until height)
      System.arraycopy(
        pixels,
        y * length,
        result.pixels,
        ((border + y) * result.width + border) * channels,
        length
      )
    result
  }

  /** Moves the pixel at (x, y) to (xx * x + xy * y + dx, yx * x + yy * y + dy). `level` is what lies outside. */
  def warped(map: Picture.Affine, toWidth: Int, toHeight: Int, filter: Int, level: Int): Picture = {
    val (result, back, weights) = (blank(toWidth, toHeight, level), map.inverse, Picture.Weights(filter))
    val (taps, steps) = (weights(0).length, weights.length)
    for (y <- 0 until toHeight; x <- 0 until toWidth) {
      val across = math.round((back.xx * x + back.xy * y + back.dx) * steps).toInt
      val down = math.round((back.yx * x + back.yy * y + back.dy) * steps).toInt
      val left = Math.floorDiv(across, steps) - (taps - 1) / 2
      val top = Math.floorDiv(down, steps) - (taps - 1) / 2
      val columns = weights(Math.floorMod(across, steps))
      val rows = weights(Math.floorMod(down, steps))
      var channel = 0
      while (channel < channels) {
        val value = blend(left, top, channel, columns, rows, level)
        result.pixels((y * toWidth + x) * channels + channel) = Picture.level(value.toDouble)
        channel += 1
      }
    }
    result
  }

  /** Sets each value to `change(its position, its level)`, rounded and limited to 8 bits. */
  def mapped(change: (Int, Int) => Double): Picture = {
    val result = blank(width, height, 0)
    for (i <- 0 until pixels.length) result.pixels(i) = Picture.level(change(i, pixels(i) & 0xff))
    result
  }

  /** Rec. 601 grey. */
  def luma(pixel: Int): Double =
    if (channels == 1) (pixels(pixel) & 0xff).toDouble
    else
      0.299 * (pixels(3 * pixel) & 0xff) + 0.587 * (pixels(3 * pixel + 1) & 0xff) + 0.114 * (pixels(
        3 * pixel + 2
      ) & 0xff)

  private def blend(
      left: Int,
      top: Int,
      channel: Int,
      columns: Array[Float],
      rows: Array[Float],
      outside: Int
  ): Float = {
    var sum = 0f
    var y = top
    while (y - top < rows.length) {
      var x = left
      while (x - left < columns.length) {
        val isInside = x >= 0 && x < width && y >= 0 && y < height
        sum += rows(y - top) * columns(x - left) * (if (isInside)
                                                      pixels((y * width + x) * channels + channel) & 0xff
                                                    else outside)
        x += 1
      }
      y += 1
    }
    sum
  }

  private def blank(toWidth: Int, toHeight: Int, level: Int): Picture = {
    if (toWidth <= 0 || toHeight <= 0 || toWidth.toLong * toHeight > Picture.MaxPixels)
      throw new MXNetError(s"the augmentations make a picture of ${toWidth}x$toHeight pixels")
    val values = new Array[Byte](toWidth * toHeight * channels)
    if (level != 0) java.util.Arrays.fill(values, level.toByte)
    new Picture(toWidth, toHeight, channels, values)
  }
}

private[data] object Picture {
  private val MaxPixels = 200000000

  final case class Affine(xx: Double, xy: Double, dx: Double, yx: Double, yy: Double, dy: Double) {
    def inverse: Affine = {
      val area = xx * yy - xy * yx
      Affine(
        yy / area,
        -xy / area,
        (xy * dy - yy * dx) / area,
        -yx / area,
        xx / area,
        (yx * dx - xx * dy) / area
      )
    }
  }

  /** For each filter, the weights of its taps at each 32nd of a pixel. A warp has no area filter, and is linear. */
  private val Weights: Vector[Array[Array[Float]]] = {
    def table(taps: Int)(kernel: Double => Double) = Array.tabulate(32) { step =>
      val raw = Array.tabulate(taps)(tap => kernel(math.abs(tap - (taps - 1) / 2 - step / 32.0)))
      raw.map(weight => (weight / raw.sum).toFloat)
    }
    def sinc(x: Double) = if (x == 0) 1.0 else math.sin(math.Pi * x) / (math.Pi * x)
    val linear = table(2)(1 - _)
    val cubic =
      table(4)(x => if (x <= 1) (1.25 * x - 2.25) * x * x + 1 else ((-0.75 * x + 3.75) * x - 6) * x + 3)
    Vector(Array(Array(1f)), linear, cubic, linear, table(8)(x => sinc(x) * sinc(x / 4)))
  }

  def decode(encoded: Array[Byte], channels: Int): Picture =
    of(Image.imDecode(encoded, if (channels == 1) 0 else 1, true, None))

  def level(value: Double): Byte = math.max(0, math.min(255, math.rint(value).toInt)).toByte

  private def of(make: => NDArray): Picture = ResourceScope.using() {
    val array = make
    new Picture(array.shape(1), array.shape(0), array.shape(2), array.toByteBuffer.array)
  }
}
