package org.apache.mxnet

import java.nio.file.{Files, Path, Paths}

import scala.collection.mutable

import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.internal.data.{ImageRecord, RecordReader, RecordText, RecordWriter}
import org.apache.mxnet.internal.files.Draft

/**
 * Reads or writes a RecordIO file, such as `im2rec` makes. One thread at a time may use it.
 *
 * A string is stored as UTF-8. A record that is no text is read as a string with one character for each byte, which
 * `toByte` gives back; `readBytes` and `writeBytes` spare that detour.
 */
class MXRecordIO(uri: String, flag: MXRecordIO.IOFlag) extends AutoCloseable {
  protected var isOpen: Boolean = false
  private var file: Either[RecordReader, RecordWriter] = connect()

  protected def open(): Unit = if (!isOpen) file = connect()

  override def close(): Unit = if (isOpen) {
    isOpen = false
    file.fold(_.close(), _.close())
  }

  /** Goes back to the start. A file that is being written becomes empty. */
  def reset(): Unit = {
    close()
    open()
  }

  def write(buf: String): Unit = writeBytes(RecordText.encode(buf))

  def writeBytes(record: Array[Byte]): Unit = writer.write(record)

  /** The next record, or null after the last. A damaged one is an `MXNetError` that names its offset. */
  def read(): String = Option(readBytes()).map(RecordText.decode).orNull

  def readBytes(): Array[Byte] = if (reader.hasNext) reader.read() else null

  private[mxnet] def reader: RecordReader =
    opened.swap.getOrElse(throw new IllegalArgumentException(s"$uri is open for writing, not for reading"))

  private[mxnet] def writer: RecordWriter =
    opened.getOrElse(throw new IllegalArgumentException(s"$uri is open for reading, not for writing"))

  private[mxnet] def position: Long = opened.fold(_.position, _.position)

  private def opened: Either[RecordReader, RecordWriter] =
    if (isOpen) file else throw new IllegalStateException(s"$uri is closed")

  private def connect(): Either[RecordReader, RecordWriter] = {
    val path = Paths.get(uri)
    val connected =
      if (flag == MXRecordIO.IORead) Left(new RecordReader(path)) else Right(new RecordWriter(path))
    isOpen = true
    connected
  }
}

object MXRecordIO {
  sealed trait IOFlag
  case object IORead extends IOFlag
  case object IOWrite extends IOFlag

  /**
   * What precedes the photo in a record for `ImageRecordIter`.
   *
   * @param flag 0 for a single label, or else the number of labels
   */
  case class IRHeader(flag: Int, label: Array[Float], id: Int, id2: Int)

  /** A record in `im2rec`'s layout. */
  def pack(header: IRHeader, s: String): String = RecordText.decode(packBytes(header, RecordText.encode(s)))

  def unpack(s: String): (IRHeader, String) = {
    val (header, content) = unpackBytes(RecordText.encode(s))
    (header, RecordText.decode(content))
  }

  def packBytes(header: IRHeader, content: Array[Byte]): Array[Byte] =
    ImageRecord(header.flag, header.label, header.id.toLong, header.id2.toLong, content).bytes

  def unpackBytes(record: Array[Byte]): (IRHeader, Array[Byte]) = {
    val ImageRecord(flag, labels, id, id2, content) = ImageRecord.parse(record)
    (IRHeader(flag, labels, id.toInt, id2.toInt), content)
  }
}

/** A RecordIO file with an index file, whose lines are a key, a tab and an offset. `close` writes the index. */
class MXIndexedRecordIO(
    idxPath: String,
    uri: String,
    flag: MXRecordIO.IOFlag,
    keyType: MXIndexedRecordIO.KeyType = MXIndexedRecordIO.TyepInt
) extends MXRecordIO(uri, flag) {
  private val offsets = mutable.LinkedHashMap.empty[Any, Long]

  if (flag == MXRecordIO.IORead)
    try for ((key, offset) <- MXIndexedRecordIO.entries(Paths.get(idxPath))) offsets(keyOf(key)) = offset
    catch {
      case failure: Exception =>
        super.close()
        throw failure
    }

  override def close(): Unit = {
    val wasWriting = isOpen && flag == MXRecordIO.IOWrite
    super.close()
    if (wasWriting) {
      val lines = offsets.iterator.map { case (key, offset) => s"$key\t$offset\n" }
      Draft.replace(Paths.get(idxPath))(
        _.write(out => lines.foreach(line => out.write(RecordText.encode(line))))
      )
    }
  }

  override def reset(): Unit = {
    if (flag == MXRecordIO.IOWrite) offsets.clear()
    super.reset()
  }

  /** Makes the record of this key the next to be read. */
  def seek(idx: Any): Unit =
    reader.seek(offsets.getOrElse(keyOf(idx), throw new NoSuchElementException(s"$idxPath has no key $idx")))

  /** The offset of the next record. It throws `ArithmeticException` from 2 GiB on; the index has no such limit. */
  def tell(): Int = Math.toIntExact(position)

  def readIdx(idx: Any): String = {
    seek(idx)
    read()
  }

  def writeIdx(idx: Any, buf: String): Unit = {
    val (key, offset) = (keyOf(idx), position)
    write(buf)
    offsets(key) = offset
  }

  def keys(): Iterable[Any] = offsets.keys.toVector

  private def keyOf(idx: Any): Any = {
    val text = idx.toString
    require(!text.exists("\t\r\n".contains(_)), s"a key cannot hold a tab or a line break: $text")
    if (keyType == MXIndexedRecordIO.TyepString) text
    else {
      require(
        text.matches("-?\\d{1,10}") && text.toLong.isValidInt,
        s"the keys of $idxPath are integers, but one is $text"
      )
      text.toInt
    }
  }
}

/** The kinds of key are spelled as in 1.9.1. */
object MXIndexedRecordIO {
  sealed trait KeyType
  case object TyepInt extends KeyType
  case object TyepString extends KeyType

  private val Entry = """\x{FEFF}?(.*)\t(\d{1,18})\s*""".r

  private[mxnet] def entries(index: Path): Vector[(String, Long)] =
    Files.readAllLines(index).asScala.toVector.zipWithIndex.filter(_._1.trim.nonEmpty).map {
      case (Entry(key, offset), _) => (key, offset.toLong)
      case (_, line) => throw new MXNetError(s"line ${line + 1} of $index is not a key, a tab and an offset")
    }
}
