package org.apache.mxnet.internal.data

import java.io.{ByteArrayOutputStream, FileNotFoundException, FileOutputStream, RandomAccessFile}
import java.nio.{ByteBuffer, ByteOrder}
import java.nio.charset.CharacterCodingException
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.Path

import org.apache.mxnet.MXNetError

/**
 * A record is one or more parts, each a magic number, a word with its kind and length, and bytes padded to a multiple
 * of four. A record is cut wherever it holds the magic number itself.
 */
private object RecordFormat {
  val Magic: Int = 0xced7230a
  val LengthBits: Int = 29
  val Whole: Int = 0
  val First: Int = 1
  val Middle: Int = 2
  val Last: Int = 3

  def littleEndian(bytes: Array[Byte]): ByteBuffer = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN)

  def padding(length: Int): Int = -length & 3

  def opening[A](file: Path)(open: => A): A =
    try open
    catch {
      case failure: FileNotFoundException =>
        throw new MXNetError(s"$file cannot be opened: ${failure.getMessage}")
    }
}

private[mxnet] final class RecordReader(val file: Path) extends AutoCloseable {
  import RecordFormat._

  private val source = opening(file)(new RandomAccessFile(file.toFile, "r"))
  private var offset = 0L

  def position: Long = offset

  def seek(to: Long): Unit = {
    if (to >= source.length) throw damaged(to, "the file ends before it")
    offset = to
  }

  def hasNext: Boolean = offset < source.length

  def read(): Array[Byte] = {
    val record = new ByteArrayOutputStream
    visitParts { (length, isLast) =>
      val part = new Array[Byte](length)
      source.readFully(part)
      record.writeBytes(part)
      if (!isLast) record.writeBytes(littleEndian(new Array(4)).putInt(Magic).array)
    }
    record.toByteArray
  }

  def skip(): Unit = visitParts((_, _) => ())

  def damaged(at: Long, problem: String): MXNetError = new MXNetError(
    s"$file: the record at offset $at is damaged: $problem"
  )

  override def close(): Unit = source.close()

  private def visitParts(visit: (Int, Boolean) => Unit): Unit = {
    val (header, size) = (littleEndian(new Array(8)), source.length)
    var (at, isLast) = (offset, false)
    while (!isLast) {
      if (size - at < 8) throw damaged(offset, "the file ends within it")
      source.seek(at)
      source.readFully(header.array)
      if (header.getInt(0) != Magic) throw damaged(offset, "it lacks RecordIO's magic number")
      val (kind, length) = (header.getInt(4) >>> LengthBits, header.getInt(4) & ((1 << LengthBits) - 1))
      val kinds = if (at == offset) Seq(Whole, First) else Seq(Middle, Last)
      if (!kinds.contains(kind)) throw damaged(offset, "its parts are out of order")
      if (size - at - 8 < length) throw damaged(offset, s"the file ends within its $length bytes")
      isLast = kind == Whole || kind == Last
      visit(length, isLast)
      at += 8L + length + padding(length)
    }
    offset = at
  }
}

/** Writes each record at once, so a writer that is never closed loses nothing. */
private[mxnet] final class RecordWriter(file: Path) extends AutoCloseable {
  import RecordFormat._

  private val sink = opening(file)(new FileOutputStream(file.toFile))
  private var offset = 0L

  def position: Long = offset

  def write(record: Array[Byte]): Unit = {
    require(
      record.length < (1 << LengthBits),
      s"a record must be under 512 MiB, but has ${record.length} bytes"
    )
    val words = littleEndian(record)
    val cuts = (0 to record.length - 4 by 4).filter(words.getInt(_) == Magic)
    val framed = littleEndian(new Array(8 + record.length + padding(record.length) + 4 * cuts.length))
    for ((from, until) <- (0 +: cuts.map(_ + 4)).zip(cuts :+ record.length)) {
      val kind =
        if (cuts.isEmpty) Whole else if (from == 0) First else if (until == record.length) Last else Middle
      framed.putInt(Magic).putInt(kind << LengthBits | (until - from)).put(record, from, until - from)
    }
    sink.write(framed.array)
    offset += framed.capacity
  }

  override def close(): Unit = sink.close()
}

/** A record as `im2rec` lays it out. A single label lies in the header, and `flag` counts those that follow it. */
private[mxnet] final case class ImageRecord(
    flag: Int,
    labels: Array[Float],
    id: Long,
    id2: Long,
    content: Array[Byte]
) {
  def bytes: Array[Byte] = {
    val following = if (flag == 0 && labels.length == 1) Array.emptyFloatArray else labels
    val record =
      RecordFormat.littleEndian(new Array(ImageRecord.HeaderBytes + 4 * following.length + content.length))
    record.putInt(following.length).putFloat(if (following.length < labels.length) labels(0) else 0f)
    record.putLong(id).putLong(id2)
    following.foreach(record.putFloat)
    record.put(content).array
  }
}

private[mxnet] object ImageRecord {
  private val HeaderBytes = 24

  def parse(bytes: Array[Byte]): ImageRecord = {
    val record = RecordFormat.littleEndian(bytes)
    if (bytes.length < HeaderBytes)
      throw new MXNetError(s"its ${bytes.length} bytes are too few for an image's header")
    val (flag, label, id, id2) = (record.getInt, record.getFloat, record.getLong, record.getLong)
    if (flag < 0 || flag > record.remaining / 4)
      throw new MXNetError(s"its ${bytes.length} bytes cannot hold $flag labels")
    val labels = if (flag == 0) Array(label) else Array.fill(flag)(record.getFloat)
    ImageRecord(flag, labels, id, id2, bytes.drop(record.position()))
  }
}

/** Records as strings, without loss. Outside UTF-8 text, a byte from 0x80 on is the lone surrogate 0xDC00 + byte. */
private[mxnet] object RecordText {
  private val Escapes = 0xdc80 to 0xdcff

  def decode(bytes: Array[Byte]): String =
    try UTF_8.newDecoder.decode(ByteBuffer.wrap(bytes)).toString
    catch {
      case _: CharacterCodingException =>
        new String(bytes.map(byte => (if (byte < 0) 0xdd00 + byte else byte.toInt).toChar))
    }

  def encode(text: String): Array[Byte] = {
    val bytes = new ByteArrayOutputStream(text.length)
    text.codePoints.forEach { point =>
      if (point < 0x80 || Escapes.contains(point)) bytes.write(point)
      else bytes.writeBytes(Character.toString(point).getBytes(UTF_8))
    }
    bytes.toByteArray
  }
}
