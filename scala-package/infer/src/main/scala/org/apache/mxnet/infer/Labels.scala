package org.apache.mxnet.infer

import java.io.IOException
import java.nio.ByteBuffer
import java.nio.charset.CharacterCodingException
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.{Files, Path}

import org.apache.mxnet.infer.loading.FileFailure
import org.apache.mxnet.internal.closing

/**
 * Reads class names from a file such as `synset.txt`: UTF-8, one name a line, class 0 first.
 *
 * A byte-order mark, any kind of line ending, space around a name and blank lines at the end make no
 * difference. A blank line before the last name is refused, since it may or may not stand for a class.
 * So is a list of more than 16 MiB or a million lines.
 */
object Labels {
  private[mxnet] val MaxBytes: Int = 16 << 20
  private val MaxLines = 1000 * 1000

  /** The names in `file`. */
  def read(file: Path): IndexedSeq[String] = parse(bytesOf(file), file.toString)

  /** The names in `text`, which error messages call `name`. */
  def parse(text: Array[Byte], name: String): IndexedSeq[String] = {
    val labels = lines(text, name).map(_.strip)
    val blank = labels.indexOf("")
    if (blank >= 0) refuse(name, s"line ${blank + 1} is blank; name that class or delete the line")
    labels
  }

  /** Each whole line is a label, as MXNet's classes have it. */
  private[infer] def wholeLines(file: Path): IndexedSeq[String] = lines(bytesOf(file), file.toString)

  /** Refuses labels that leave some classes without a name. MXNet's classes allow spare ones. */
  private[infer] def requireEnough(labels: IndexedSeq[String], classes: Long, model: String): Unit =
    if (labels.size < classes)
      throw new IllegalArgumentException(
        s"too few labels: the model $model has $classes classes, but its list of labels names ${labels.size}"
      )

  /** The label of a class that a model has given, for models whose classes could not be counted. */
  private[infer] def nameOf(labels: IndexedSeq[String], classId: Int, model: String): String = {
    requireEnough(labels, classId + 1L, model)
    labels(classId)
  }

  private def bytesOf(file: Path): Array[Byte] =
    try closing(Files.newInputStream(file))(_.readNBytes(MaxBytes + 1))
    catch { case failure: IOException => refuse(file.toString, FileFailure.describe(failure)) }

  private def lines(bytes: Array[Byte], name: String): IndexedSeq[String] = {
    if (bytes.length > MaxBytes) refuse(name, s"it is longer than the limit of ${MaxBytes >> 20} MiB")
    def notUtf8 = refuse(name, "it is not UTF-8 text; save it as UTF-8")
    val text =
      try UTF_8.newDecoder.decode(ByteBuffer.wrap(bytes)).toString
      catch { case _: CharacterCodingException => notUtf8 }
    if (text.contains('\u0000')) notUtf8
    val all = text.stripPrefix("\uFEFF").split("\r{0,2}\n|\r", MaxLines + 1).toVector
    val named = all.take(all.lastIndexWhere(!_.isBlank) + 1)
    if (named.isEmpty) refuse(name, "it is empty")
    if (named.size > MaxLines) refuse(name, s"it has more than the limit of $MaxLines lines")
    named
  }

  private def refuse(name: String, reason: String): Nothing =
    throw new IllegalArgumentException(s"cannot read labels from $name: $reason")
}
