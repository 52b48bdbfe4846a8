package org.apache.mxnet.gpukit

import java.nio.{ByteBuffer, ByteOrder}
import java.util.{Arrays, Random}

import org.apache.mxnet.{Context, NDArray}
import org.apache.mxnet.gpukit.GpuCheck._
import org.apache.mxnet.internal.jni.{ModelNatives, Native}

/** Photos as a model's input, which must be the same on a GPU and on the CPU to the last bit. */
private object Resizing {
  private val Filters = Seq("linear", "fixed-point").map("opencv-" + _) ++
    Seq("nearest", "bilinear", "bicubic", "lanczos").map("pillow-" + _)

  private final case class Source(name: String, bytes: Array[Byte], rawShape: Array[Int])

  /** `placement` is a size, a corner and a border's level. */
  private final case class Fit(name: String, letterbox: Boolean, placement: Int*)

  private final case class Layout(channels: Int, channelsLast: Boolean, bgr: Boolean)

  private val Fits = Seq(
    Fit("stretched", letterbox = false),
    Fit("letterboxed", letterbox = true),
    Fit("cropped", letterbox = false, 31, 27, -4, -6, 0),
    Fit("bordered", letterbox = false, 15, 9, 3, 2, 114),
    Fit("cropped and bordered", letterbox = false, 40, 7, -9, 4, 255)
  )

  private val Layouts =
    for (last <- Seq(false, true); (channels, bgr) <- Seq(3 -> false, 3 -> true, 1 -> false))
      yield Layout(channels, last, bgr)

  private def noise(length: Int): Array[Byte] = {
    val bytes = new Array[Byte](length)
    new Random(length.toLong).nextBytes(bytes)
    bytes
  }

  private def raw(width: Int, height: Int, channels: Int) =
    Source(
      s"${width}x${height}x$channels pixels",
      noise(width * height * channels),
      Array(height, width, channels)
    )

  /** An uncompressed RGB file with an orientation. */
  private def tiff(width: Int, height: Int, orientation: Int): Source = {
    val pixels = noise(3 * width * height)
    val tags = Seq(256 -> width, 257 -> height, 258 -> 8, 259 -> 1, 262 -> 2, 273 -> 8, 274 -> orientation) ++
      Seq(277 -> 3, 278 -> height, 279 -> pixels.length)
    val file = ByteBuffer.allocate(14 + pixels.length + 12 * tags.size).order(ByteOrder.LITTLE_ENDIAN)
    file.put(Array[Byte](73, 73, 42, 0)).putInt(8 + pixels.length).put(pixels).putShort(tags.size.toShort)
    for ((tag, value) <- tags) file.putShort(tag.toShort).putShort(3).putInt(1).putInt(value)
    Source(s"a TIFF of orientation $orientation", file.array, null)
  }

  def matchesTheCpu(): String = {
    val small = Seq(raw(1, 1, 3), raw(5, 3, 1), raw(21, 14, 3), raw(3, 190, 4), raw(170, 113, 3)) ++
      (1 to 8).map(tiff(38, 25, _))
    val cases = for (source <- small; filter <- Filters; fit <- Fits) yield (source, filter, fit)
    // It takes several pieces to go up.
    val large = (raw(1200, 700, 3), Filters(3), Fits.head)
    for (((source, filter, fit), index) <- (cases :+ large).zipWithIndex) {
      // Every layout comes to meet every filter and fit.
      val layout = Layouts((index + index / (Filters.size * Fits.size)) % Layouts.size)
      def on(place: Context) = scoped(prepared(source, filter, fit, layout, place))
      expect(
        Arrays.equals(on(Gpu), on(Context.cpu())),
        s"${source.name}, ${fit.name} by $filter as $layout, differs"
      )
    }
    s"${cases.size + 1} photos, in ${Filters.size} filters, ${Fits.size} fits and 8 orientations, equal the CPU's"
  }

  /** The values, and then the corners of the photo among them. */
  private def prepared(
      source: Source,
      filter: String,
      fit: Fit,
      layout: Layout,
      place: Context
  ): Array[Float] = {
    import layout._
    val area = new Array[Float](4)
    val handle = Native.call {
      ModelNatives.photoTensor(
        source.bytes,
        source.rawShape,
        if (channelsLast) Array(1L, 14L, 21L, channels.toLong) else Array(1L, channels.toLong, 14L, 21L),
        channelsLast,
        bgr,
        fit.letterbox,
        if (fit.placement.isEmpty) null else fit.placement.toArray,
        filter,
        Array(123.675f, 116.28f, 103.53f, 58.395f, 57.12f, 57.375f),
        place.gpuIndex,
        area
      )
    }
    NDArray.wrap(handle, place).toArray ++ area
  }
}
