package org.apache.mxnet.infer

import java.awt.image.BufferedImage
import java.io.IOException
import java.nio.ByteBuffer
import java.nio.file.{Files, Path}

import org.apache.mxnet.UnreadableImageException
import org.apache.mxnet.infer.loading.FileFailure
import org.apache.mxnet.infer.vision.{PhotoContent, Size}

/**
 * A photo to be scored: a file, encoded bytes, or pixels.
 *
 * Making one reads nothing and never fails. A photo that cannot be read throws an
 * `UnreadableImageException`, with its name, when it is used.
 *
 * @param name      what error messages call this photo
 * @param heldBytes about how much of the heap it keeps alive
 */
final class Photo private (val name: String, private[infer] val heldBytes: Long, read: () => PhotoContent) {

  /** Reads the photo and applies `use`, adding the name to a complaint from either. */
  private[infer] def withContent[A](use: PhotoContent => A): A =
    try use(read())
    catch {
      case failure: UnreadableImageException =>
        throw new UnreadableImageException(s"$name: ${failure.getMessage}")
    }

  override def toString: String = s"Photo($name)"
}

object Photo {

  /** A JPEG, PNG, GIF, BMP, WebP or TIFF file, whatever its extension. It is turned upright as EXIF says. */
  def file(path: Path): Photo = file(path, String.valueOf(path))

  private[mxnet] def file(path: Path, name: String): Photo =
    new Photo(name, 0, () => PhotoContent.Encoded(bytesOf(present(path))))

  /** The bytes of a photo file. */
  def encoded(bytes: Array[Byte]): Photo = encoded(bytes, "photo bytes")

  /** The bytes of a photo file, which error messages call `name`. */
  def encoded(bytes: Array[Byte], name: String): Photo =
    new Photo(name, lengthOf(bytes), () => PhotoContent.Encoded(present(bytes)))

  /** An image in memory. Its alpha channel is ignored. */
  def image(image: BufferedImage): Photo = {
    val heldBytes = if (image == null) 0 else 4L * image.getWidth * image.getHeight
    new Photo("BufferedImage", heldBytes, () => PhotoContent.Pixels.of(present(image)))
  }

  /** Rows of pixels as OpenCV and Spark hold them: 1 channel is grey, 3 are BGR and 4 are BGRA. */
  def bgr(pixels: Array[Byte], width: Int, height: Int, channels: Int): Photo =
    bgr(pixels, width, height, channels, "photo pixels")

  /** The same, for pixels that error messages call `name`. */
  def bgr(pixels: Array[Byte], width: Int, height: Int, channels: Int, name: String): Photo =
    new Photo(
      name,
      lengthOf(pixels),
      () => PhotoContent.Pixels(present(pixels), Size(width, height), channels)
    )

  /**
   * The bytes of a photo file that remain in a direct or heap buffer. Its position never moves, and its contents must
   * stay as they are until the photo has been used.
   */
  def buffer(encoded: ByteBuffer): Photo = inBuffer(encoded, "photo buffer")(PhotoContent.Encoded(_))

  /** As `bgr`, for the pixels that remain in such a buffer. */
  def bgrBuffer(pixels: ByteBuffer, width: Int, height: Int, channels: Int): Photo =
    inBuffer(pixels, "photo pixels")(PhotoContent.Pixels(_, Size(width, height), channels))

  private def inBuffer(buffer: ByteBuffer, name: String)(content: Array[Byte] => PhotoContent): Photo =
    if (buffer == null) unreadable(name, "it is null")
    else {
      val remaining = buffer.slice
      def copied = {
        requireRoomFor(remaining.capacity.toLong)
        ByteBuffer.allocate(remaining.capacity).put(remaining.duplicate).array
      }
      new Photo(name, remaining.capacity.toLong, () => content(copied))
    }

  private[mxnet] def unreadable(name: String, reason: String): Photo =
    new Photo(name, 0, () => throw new UnreadableImageException(reason))

  private def lengthOf(bytes: Array[Byte]): Long = if (bytes == null) 0 else bytes.length.toLong

  private def present[A](value: A): A =
    if (value == null) throw new UnreadableImageException("it is null") else value

  private def bytesOf(path: Path): Array[Byte] =
    try {
      requireRoomFor(Files.size(path))
      Files.readAllBytes(path)
    } catch { case failure: IOException => throw new UnreadableImageException(FileFailure.describe(failure)) }

  private def requireRoomFor(bytes: Long): Unit =
    if (bytes > MaxFileBytes)
      throw new UnreadableImageException(s"its $bytes bytes exceed the limit of $MaxFileBytes")

  /** A file passes through the heap, so a stray video must not fill it. */
  private val MaxFileBytes = math.min(Runtime.getRuntime.maxMemory / 2, Int.MaxValue - 8L)
}
