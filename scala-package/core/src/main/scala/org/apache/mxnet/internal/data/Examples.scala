package org.apache.mxnet.internal.data

import java.nio.ByteBuffer
import java.nio.file.{Files, Path}
import java.util.SplittableRandom

import org.apache.mxnet.{DType, Shape}
import org.apache.mxnet.internal.closing

/** Where one example goes in a batch. The buffers are little-endian, and hold zeros. */
private[mxnet] final class Slot(
    val example: Int,
    val pass: Int,
    val data: ByteBuffer,
    val label: ByteBuffer,
    val setId: Long => Unit
)

/** A data set whose examples can be loaded in any order, by several threads at once. */
private[mxnet] trait Examples {
  def count: Int

  def dataShape: Shape

  def labelShape: Shape

  /** The type in which `load` writes both data and labels. */
  def dtype: DType.DType = DType.Float32

  def lastBatch: Examples.LastBatch

  def defaultBatchSize: Option[Int] = None

  def threads: Int = 1

  /** The example at each place of a pass. */
  def order(pass: Int): Int => Int

  def load(slots: Seq[Slot]): Unit
}

private[mxnet] object Examples {

  /** What becomes of a short last batch. */
  sealed trait LastBatch
  case object Dropped extends LastBatch
  case object Padded extends LastBatch
  case object RolledOver extends LastBatch

  def lastBatch(options: Options): LastBatch =
    if (options.flag("round_batch", default = true)) RolledOver else Padded

  /** A generator that depends on nothing but these numbers, so neither on threads nor on timing. */
  def generator(seeds: Int*): SplittableRandom =
    new SplittableRandom(
      seeds.foldLeft(0L)((mixed, seed) => new SplittableRandom(mixed ^ seed.toLong).nextLong())
    )

  def shuffled(count: Int, random: SplittableRandom): Array[Int] = {
    val order = new Array[Int](count)
    for (next <- 0 until count) {
      val place = random.nextInt(next + 1)
      order(next) = order(place)
      order(place) = next
    }
    order
  }
}

/** The offsets at which the examples of several files begin. */
private[data] final class Offsets(files: Vector[(Path, Array[Long])]) {
  private val firsts = files.scanLeft(0)(_ + _._2.length)

  def count: Int = firsts.last

  /** Opens each file once, and reads there those of `slots` that it holds. Example 0 is the one at `first`. */
  def visit[F <: AutoCloseable](slots: Seq[Slot], first: Int)(
      open: Path => F
  )(read: (F, Long, Slot) => Unit): Unit =
    for ((index, held) <- slots.groupBy(slot => firsts.lastIndexWhere(_ <= first + slot.example))) {
      val (path, offsets) = files(index)
      closing(open(path)) { file =>
        held.foreach(slot => read(file, offsets(first + slot.example - firsts(index)), slot))
      }
    }
}

private[data] object Offsets {

  /** The file itself, or the visible files of a folder by name. */
  def filesAt(path: Path): Vector[Path] =
    if (!Files.isDirectory(path)) Vector(path)
    else {
      val all = closing(Files.list(path))(_.sorted.toArray.toVector.collect { case file: Path => file })
      all.filter(file => Files.isRegularFile(file) && !file.getFileName.toString.matches("[._].*"))
    }
}
