package org.apache.mxnet

import java.awt.image.{BufferedImage, DataBufferByte}
import java.io.InputStream
import java.nio.ByteBuffer

import org.apache.mxnet.internal.drawing.{BoxPainter, LabelledBox}
import org.apache.mxnet.internal.jni.{Native, TransferNatives}
import org.apache.mxnet.internal.settings.Settings

/**
 * Pictures as arrays of the shape `(height, width, channels)`.
 *
 * JPEG, PNG, GIF, BMP, WebP and TIFF are recognised by content. Alpha is dropped. As in MXNet, a JPEG is
 * turned upright only if its EXIF segment precedes any JFIF or XMP segment, as a camera's does; a TIFF always is,
 * and a PNG or WebP never. A photo of more pixels than the system property `remx.maxPixels` (by default 200
 * million) is refused from its header.
 */
object Image {

  /**
   * Decodes a photo to uint8.
   *
   * @param flag 1 for three channels, 0 for grey
   * @param to_rgb whether colour is RGB rather than BGR
   * @throws UnreadableImageException if the bytes are not a whole photo
   */
  def imDecode(buf: Array[Byte], flag: Int, to_rgb: Boolean, out: Option[NDArray]): NDArray =
    decode(buf, out, "flag" -> Some(flag), "to_rgb" -> Some(to_rgb), pixelLimit)

  /** Decodes the rest of a stream, and leaves it open. */
  def imDecode(
      inputStream: InputStream,
      flag: Int = 1,
      to_rgb: Boolean = true,
      out: Option[NDArray] = None
  ): NDArray = imDecode(inputStream.readAllBytes(), flag, to_rgb, out)

  /**
   * Decodes a file, as `imDecode` does bytes.
   *
   * @throws UnreadableImageException if the file is missing, or is not a whole photo
   */
  def imRead(
      filename: String,
      flag: Option[Int] = None,
      to_rgb: Option[Boolean] = None,
      out: Option[NDArray] = None
  ): NDArray =
    invoke("_cvimread", Nil, out)(
      "filename" -> Option(filename),
      "flag" -> flag,
      "to_rgb" -> to_rgb,
      pixelLimit
    )

  /**
   * Resizes to `w` by `h` pixels.
   *
   * @param interp OpenCV's filter: 0 nearest, 1 bilinear (the default), 2 bicubic, 3 area, 4 Lanczos
   */
  def imResize(
      src: NDArray,
      w: Int,
      h: Int,
      interp: Option[Int] = None,
      out: Option[NDArray] = None
  ): NDArray =
    invoke("_cvimresize", Seq(src), out)("w" -> Some(w), "h" -> Some(h), "interp" -> interp)

  /**
   * Surrounds a picture with a border.
   *
   * @param typeOf 0 constant (the default), 1 replicate, 2 reflect, 3 wrap, 4 reflect without the edge pixel
   * @param value a constant border's level in all channels
   * @param values its level in each channel: a tuple, a `Shape`, a collection or an array
   */
  def copyMakeBorder(
      src: NDArray,
      top: Int,
      bot: Int,
      left: Int,
      right: Int,
      typeOf: Option[Int] = None,
      value: Option[Double] = None,
      values: Option[Any] = None,
      out: Option[NDArray] = None
  ): NDArray = invoke("_cvcopyMakeBorder", Seq(src), out)(
    "top" -> Some(top),
    "bot" -> Some(bot),
    "left" -> Some(left),
    "right" -> Some(right),
    "type" -> typeOf,
    "value" -> value,
    "values" -> values.map {
      case levels: Array[_] => levels.mkString("(", ",", ")")
      case levels: Iterable[_] => levels.mkString("(", ",", ")")
      case tuple => tuple
    }
  )

  /** A copy of the `w` by `h` rectangle whose top left corner is at `x0`, `y0`. */
  def fixedCrop(src: NDArray, x0: Int, y0: Int, w: Int, h: Int): NDArray =
    invoke("_image_crop", Seq(src), None)(
      "x" -> Some(x0),
      "y" -> Some(y0),
      "width" -> Some(w),
      "height" -> Some(h)
    )

  /** Copies uint8 RGB pixels into an image of `TYPE_INT_RGB`. */
  def toImage(src: NDArray): BufferedImage = {
    val shape = src.shape
    require(
      src.dtype == DType.UInt8 && shape.length == 3 && shape(2) == 3,
      s"an image needs uint8 of the shape (height,width,3), not ${src.dtype} of the shape $shape"
    )
    val (levels, image) =
      (src.internal.getRaw, new BufferedImage(shape(1), shape(0), BufferedImage.TYPE_INT_RGB))
    val row = new Array[Int](shape(1))
    for (y <- 0 until shape(0)) {
      for (x <- row.indices) {
        val at = 3 * (y * row.length + x)
        row(x) = (levels(at) & 0xff) << 16 | (levels(at + 1) & 0xff) << 8 | levels(at + 2) & 0xff
      }
      image.getRaster.setDataElements(0, y, row.length, 1, row)
    }
    image
  }

  /**
   * Draws boxes in place. Boxes of the same name have the same colour. It needs no display and no fonts.
   *
   * @param coordinate each box's `xmin`, `ymin`, `xmax` and `ymax`, in pixels
   * @param names a label for each box
   * @param stroke the width of the lines, in pixels
   * @param fontSizeMult scales the labels
   * @param transparency from 0, invisible, to 1, opaque
   */
  def drawBoundingBox(
      src: BufferedImage,
      coordinate: Array[Map[String, Int]],
      names: Option[Array[String]] = None,
      stroke: Option[Int] = Some(3),
      fontSizeMult: Option[Float] = Some(1.0f),
      transparency: Option[Float] = Some(1.0f)
  ): Unit = {
    val labels = names.getOrElse(coordinate.map(_ => "")).map(Option(_).getOrElse(""))
    require(labels.length == coordinate.length, s"${coordinate.length} boxes have ${labels.length} names")
    val (lineWidth, textScale, opacity) =
      (stroke.getOrElse(3), fontSizeMult.getOrElse(1f), transparency.getOrElse(1f))
    require(lineWidth >= 0, s"stroke must not be negative, but is $lineWidth")
    require(textScale >= 0 && !textScale.isInfinite, s"fontSizeMult must be 0 or more, not $textScale")
    require(opacity >= 0 && opacity <= 1, s"transparency must be from 0 to 1, not $opacity")
    val colours = labels.distinct.zipWithIndex.toMap
    val boxes = coordinate.indices.map { index =>
      def edge(key: String): Int = {
        require(coordinate(index).contains(key), s"box $index has no $key: ${coordinate(index)}")
        coordinate(index)(key)
      }
      val colour = if (names.isEmpty) index else colours(labels(index))
      LabelledBox(labels(index), edge("xmin"), edge("ymin"), edge("xmax"), edge("ymax"), colour)
    }
    BoxPainter.paint(src, boxes, lineWidth, textScale, opacity)
  }

  /** Decodes as the detectors do, with any EXIF orientation, into an image of `TYPE_3BYTE_BGR`. */
  private[mxnet] def decodeUpright(encoded: Array[Byte], maxPixels: Long): BufferedImage = Native.call {
    NDArray.withTemporary(decodeUprightArray(encoded, maxPixels)) { pixels =>
      val image = new BufferedImage(pixels.shape(1), pixels.shape(0), BufferedImage.TYPE_3BYTE_BGR)
      TransferNatives.readBytes(
        pixels.handle,
        image.getRaster.getDataBuffer.asInstanceOf[DataBufferByte].getData
      )
      image
    }
  }

  /** The same pixels as an array, in the order blue, green, red. */
  private[mxnet] def decodeUprightArray(encoded: Array[Byte], maxPixels: Long): NDArray =
    decode(encoded, None, "to_rgb" -> Some(false), "upright" -> Some(true), "max_pixels" -> Some(maxPixels))

  private def pixelLimit: (String, Option[String]) = "max_pixels" -> Settings.text("remx.maxPixels")

  private def decode(encoded: Array[Byte], out: Option[NDArray], attrs: (String, Option[Any])*): NDArray = {
    require(encoded != null, "the photo's bytes are null")
    if (encoded.isEmpty) throw new UnreadableImageException("the photo is empty (0 bytes)")
    val device = out.fold(Context.cpu())(_.context)
    def buffer = NDArray.fromBuffer(ByteBuffer.wrap(encoded), Shape(encoded.length), DType.UInt8, device)
    Native.call(NDArray.withTemporary(buffer)(bytes => invoke("_cvimdecode", Seq(bytes), out)(attrs: _*)))
  }

  private def invoke(op: String, inputs: Seq[NDArray], out: Option[NDArray])(
      attrs: (String, Option[Any])*
  ): NDArray = {
    val stated = attrs.collect { case (key, Some(value)) => key -> value.toString }
    NDArray.invokeInto(op, inputs, stated.toMap, out.toList).arr.head
  }
}
