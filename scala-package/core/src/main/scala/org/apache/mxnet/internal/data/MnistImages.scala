package org.apache.mxnet.internal.data

import java.io.{DataInputStream, EOFException, IOException}
import java.nio.file.{Files, Path}
import java.util.zip.GZIPInputStream

import org.apache.mxnet.{MXNetError, Shape}
import org.apache.mxnet.internal.closing

/** Grey images and their labels, from two IDX files that it holds in the heap. */
private[mxnet] final class MnistImages(options: Options) extends Examples {
  private val imageFile = options.path("image", Some("train-images-idx3-ubyte"))
  private val labelFile = options.path("label", Some("train-labels-idx1-ubyte"))
  private val (extents, pixels) = MnistImages.read(imageFile, rank = 3)
  private val labels = MnistImages.read(labelFile, rank = 1)._2
  options.check(
    labels.length == extents(0),
    s"$imageFile has ${extents(0)} images, but $labelFile has ${labels.length} labels"
  )
  // MXNet's own examples pass shapes, which it never read.
  options.ignore("silent", "data_shape", "input_shape")

  private val part = options.part(labels.length)
  private val area = extents(1) * extents(2)
  private val seed = options.int("seed", Some(0))
  private val places =
    if (options.flag("shuffle", default = true)) Examples.shuffled(count, Examples.generator(seed))
    else Array.range(0, count)

  override def count: Int = part.length

  override val dataShape: Shape =
    if (options.flag("flat", default = false)) Shape(area) else Shape(1, extents(1), extents(2))

  override def labelShape: Shape = Shape(1)

  override def lastBatch: Examples.LastBatch = Examples.Dropped

  override def defaultBatchSize: Option[Int] = Some(128)

  /** Every pass has the same order. */
  override def order(pass: Int): Int => Int = places(_)

  override def load(slots: Seq[Slot]): Unit = {
    val values = new Array[Float](area)
    for (slot <- slots) {
      val image = part(slot.example)
      var i = 0
      while (i < area) {
        values(i) = (pixels(image * area + i) & 0xff) / 256f
        i += 1
      }
      slot.data.asFloatBuffer.put(values)
      slot.label.putFloat((labels(image) & 0xff).toFloat)
      slot.setId(image.toLong)
    }
  }
}

private object MnistImages {
  private val UnsignedBytes = 0x800

  private def read(file: Path, rank: Int): (Vector[Int], Array[Byte]) =
    try
      closing(Files.newInputStream(file)) { stored =>
        closing(if (file.toString.endsWith(".gz")) new GZIPInputStream(stored, 1 << 16) else stored) {
          plain =>
            val in = new DataInputStream(plain)
            if (in.readInt() != UnsignedBytes + rank)
              throw new MXNetError(
                s"$file is no IDX file of ${if (rank == 1) "labels" else "images"}, or is packed but not named .gz"
              )
            val extents = Vector.fill(rank)(in.readInt())
            val size = extents.map(BigInt(_)).product
            if (extents.exists(_ <= 0) || size > Int.MaxValue - 8)
              throw new MXNetError(
                s"$file states the shape ${extents.mkString("x")}, which is empty or over 2 GiB"
              )
            val values = in.readNBytes(size.toInt)
            if (size > values.length)
              throw new MXNetError(
                s"$file ends at offset ${4 + 4 * rank + values.length}, before its ${extents(0)} examples do"
              )
            // Reading on to the end checks a packed file's checksum.
            in.read()
            (extents, values)
        }
      }
    catch {
      case _: EOFException => throw new MXNetError(s"$file is truncated")
      case failure: IOException => throw new MXNetError(s"$file cannot be read: $failure")
    }
}
