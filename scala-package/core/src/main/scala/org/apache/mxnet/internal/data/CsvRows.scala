package org.apache.mxnet.internal.data

import java.io.{ByteArrayOutputStream, RandomAccessFile}
import java.nio.ByteBuffer
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.Path
import java.util.Locale

import scala.collection.mutable

import org.apache.mxnet.{DType, MXNetError, Shape}
import org.apache.mxnet.internal.closing

/** One example on each line of numbers. It keeps only the lines' offsets, so a file may be larger than memory. */
private[mxnet] final class CsvRows(options: Options) extends Examples {
  override val dataShape: Shape = options.shape("data_shape")
  override val labelShape: Shape = options.shape("label_shape", Some(Shape(1)))
  override val lastBatch: Examples.LastBatch = Examples.lastBatch(options)

  override val dtype: DType.DType = options.dtype match {
    case Some(DType.Float64) => DType.Float64
    case Some(whole) if !DType.isFloat(whole) => DType.Int64
    case _ => DType.Float32
  }

  private val data = CsvRows.index(options.path("data_csv"))
  private val labels =
    options.text("label_csv").filter(_ != "NULL").map(_ => CsvRows.index(options.path("label_csv")))
  for (rows <- labels)
    options.check(
      rows.count == count,
      s"data_csv has $count rows of numbers, but label_csv has ${rows.count}"
    )

  override def count: Int = data.count

  override def order(pass: Int): Int => Int = identity

  override def load(slots: Seq[Slot]): Unit = {
    data.visit(slots, 0)(new Lines(_))((lines, offset, slot) => parse(lines, offset, dataShape, slot.data))
    for (rows <- labels)
      rows.visit(slots, 0)(new Lines(_))((lines, offset, slot) =>
        parse(lines, offset, labelShape, slot.label)
      )
  }

  private def parse(lines: Lines, offset: Long, shape: Shape, target: ByteBuffer): Unit = {
    def refuse(problem: String): Nothing =
      throw new MXNetError(s"${lines.file}, line ${lines.numberAt(offset)} (offset $offset): $problem")
    lines.seek(offset)
    val cells = CsvRows.cells(lines.next())
    if (cells.length != shape.product)
      refuse(s"there are ${cells.length} values, but the shape $shape takes ${shape.product}")
    for (column <- cells.indices)
      try put(cells(column), target)
      catch {
        case _: NumberFormatException | _: ArithmeticException =>
          val expected = if (dtype == DType.Int64) "an integer" else "a number such as -1234.5"
          refuse(s"value ${column + 1} is '${cells(column).take(40)}', not $expected")
      }
  }

  private def put(cell: String, target: ByteBuffer): Unit = dtype match {
    case DType.Int64 => target.putLong(new java.math.BigDecimal(cell).longValueExact)
    case DType.Float64 => target.putDouble(CsvRows.number(cell))
    case _ => target.putFloat(CsvRows.number(cell).toFloat)
  }
}

private object CsvRows {
  private val Words = Map(
    "nan" -> Double.NaN,
    "inf" -> Double.PositiveInfinity,
    "infinity" -> Double.PositiveInfinity,
    "-inf" -> Double.NegativeInfinity,
    "-infinity" -> Double.NegativeInfinity
  )

  /** Empty rows, and the headings before the first row with a number, are no examples. */
  private def index(path: Path): Offsets = {
    val offsets = new Offsets(Offsets.filesAt(path).map { file =>
      val starts = new mutable.ArrayBuilder.ofLong
      closing(new Lines(file)) { lines =>
        var inHeadings = true
        while (lines.hasNext) {
          val (offset, line) = (lines.position, lines.next())
          if (line.contains('\u0000'))
            throw new MXNetError(s"$file is not UTF-8 text: save it as CSV in UTF-8")
          if (inHeadings) inHeadings = !cells(line).exists(startsLikeNumber)
          if (!inHeadings && line.exists(c => c > ' ' && !",;\"".contains(c))) starts += offset
        }
      }
      (file, starts.result())
    })
    if (offsets.count == 0) throw new MXNetError(s"$path has no row of numbers")
    offsets
  }

  /** A mistyped first row must be refused, not taken for a heading. */
  private def startsLikeNumber(cell: String): Boolean =
    cell.matches("""[^\p{L}\d]*\d[\P{L}eE]*""") || Words.contains(cell.toLowerCase(Locale.ROOT))

  /** Where a line has semicolons or tabs, a comma is part of a value, which is then refused. */
  private def cells(line: String): Array[String] = {
    val separator = ";\t".find(line.trim.contains(_)).getOrElse(',')
    val all = line.stripPrefix("\ufeff").split(separator).map(_.trim.stripPrefix("\"").stripSuffix("\"").trim)
    all.take(all.lastIndexWhere(_.nonEmpty) + 1)
  }

  private def number(cell: String): Double =
    // Java would also take "1f" and "1d".
    if (cell.nonEmpty && !cell.last.isLetter) java.lang.Double.parseDouble(cell)
    else Words.getOrElse(cell.toLowerCase(Locale.ROOT), throw new NumberFormatException)
}

/** The lines of a UTF-8 file, with their offsets. */
private final class Lines(val file: Path) extends AutoCloseable {
  private val source = new RandomAccessFile(file.toFile, "r")
  private val buffer = new Array[Byte](1 << 16)
  private val line = new ByteArrayOutputStream
  private var bufferOffset = 0L
  private var at, end = 0

  def position: Long = bufferOffset + at

  def seek(offset: Long): Unit =
    if (offset >= bufferOffset && offset <= bufferOffset + end) at = (offset - bufferOffset).toInt
    else refill(offset)

  def hasNext: Boolean = {
    if (at == end) refill(position)
    at < end
  }

  def next(): String = {
    line.reset()
    var isWhole = false
    while (!isWhole && hasNext) {
      val first = at
      while (at < end && buffer(at) != '\n' && buffer(at) != '\r') at += 1
      line.write(buffer, first, at - first)
      if (line.size > Lines.Limit)
        throw new MXNetError(s"$file has a line of over 256 MiB before offset $position")
      isWhole = at < end
    }
    if (isWhole) {
      at += 1
      if (buffer(at - 1) == '\r' && hasNext && buffer(at) == '\n') at += 1
    }
    line.toString(UTF_8)
  }

  /** Counted from 1. It reads the file up to there. */
  def numberAt(offset: Long): Int = {
    seek(0)
    var number = 1
    while (position < offset && hasNext) {
      next()
      number += 1
    }
    number
  }

  override def close(): Unit = source.close()

  private def refill(offset: Long): Unit = {
    source.seek(offset)
    bufferOffset = offset
    at = 0
    end = math.max(source.read(buffer), 0)
  }
}

private object Lines {
  private val Limit = 256 << 20
}
