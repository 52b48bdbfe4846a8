package org.apache.mxnet.cli

import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.{Files, Path}
import java.util.zip.CRC32C

import scala.collection.mutable
import scala.util.Try

import com.google.gson.{JsonObject, JsonParser}
import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.internal.{closing, closingOnFailure}

/** Where the answers of a run go. */
private[cli] trait Output extends AutoCloseable {

  /** Hands the answers of an earlier run to `note`, and returns the photos that are left. It comes first. */
  def restore(photos: Vector[FoundPhoto])(note: (FoundPhoto, Answer) => Unit): Vector[FoundPhoto]

  def add(photo: FoundPhoto, answer: Answer): Unit

  def finish(): Unit
}

/** Standard output, a pipe or a device, none of which can be resumed. */
private[cli] final class StreamOutput(writer: ResultWriter, release: () => Unit) extends Output {
  def restore(photos: Vector[FoundPhoto])(note: (FoundPhoto, Answer) => Unit): Vector[FoundPhoto] = photos

  def add(photo: FoundPhoto, answer: Answer): Unit = writer.add(photo, answer)

  def finish(): Unit = writer.finish()

  def close(): Unit = release()
}

/**
 * A file or folder, with a record from which it can be resumed. The record holds the run's settings, and then a
 * line for each photo whose answer is written: a checksum, and the answer as JSON unless the output has that.
 *
 * @param jsonLines the output, if it is in that format
 */
private[cli] final class RecordedOutput private (
    target: Path,
    record: GrowingFile,
    files: Seq[GrowingFile],
    jsonLines: Option[GrowingFile],
    writer: ResultWriter,
    resumes: Boolean
) extends Output {
  import RecordedOutput._

  def restore(photos: Vector[FoundPhoto])(note: (FoundPhoto, Answer) => Unit): Vector[FoundPhoto] =
    if (!resumes) photos
    else {
      val places = photos.indices.groupBy(photos(_).name).map(named => named._1 -> named._2.iterator)
      val done = mutable.BitSet.empty
      for (line <- Iterator.continually(nextAnswer()).takeWhile(_.isDefined).map(_.get)) {
        val (name, answer) = Answer.parse(line)
        require(
          places.get(name).exists(_.hasNext),
          s"cannot resume ${FileNames.text(target)}: it holds $name, which is not among these photos. $StartAgain"
        )
        val at = places(name).next()
        writer.restore(photos(at), answer)
        note(photos(at), answer)
        done += at
      }
      files.foreach(_.startWriting())
      photos.indices.filterNot(done).map(photos).toVector
    }

  def add(photo: FoundPhoto, answer: Answer): Unit = {
    writer.add(photo, answer)
    val line = answer.json(photo.name)
    record.print(s"${checksum(line)} ${if (jsonLines.isDefined) "" else line}\n")
  }

  def finish(): Unit = {
    writer.finish()
    files.foreach(_.sync())
  }

  def close(): Unit = files.foreach(_.close())

  private def nextAnswer(): Option[String] = record.readLine().flatMap { entry =>
    val (sum, own) = entry.span(_ != ' ')
    jsonLines.fold(Option(own.drop(1)))(_.readLine()).map { line =>
      require(checksum(line) == sum, GrowingFile.changed(target))
      (record :: jsonLines.toList).foreach(_.keepWhatWasRead())
      line
    }
  }
}

private[cli] object RecordedOutput {
  val StartAgain: String = "To start again, give --overwrite in place of --resume"

  def file(target: Path, format: TextFormat, settings: JsonObject, resumes: Boolean): Output = {
    val real = if (Files.exists(target)) target.toRealPath() else target.toAbsolutePath
    OutputFolder.create(real.getParent)
    val place = real.resolveSibling(FileNames.renamed(real)(name => s".$name.remx"))
    closingOnFailure(openRecord(place, target, settings, resumes)) { record =>
      closingOnFailure(new GrowingFile(target)) { text =>
        // The old text goes first, so that a kill never leaves it under the new settings.
        if (!resumes) {
          text.startWriting()
          begin(record, settings)
        }
        val jsonLines = Some(text).filter(_ => format == JsonLines)
        new RecordedOutput(target, record, Seq(text, record), jsonLines, format.writer(text.print), resumes)
      }
    }
  }

  def folder(yolo: YoloFolder, settings: JsonObject, resumes: Boolean): Output = {
    OutputFolder.create(yolo.root)
    closingOnFailure(openRecord(yolo.root.resolve(".remx"), yolo.root, settings, resumes)) { record =>
      if (!resumes) begin(record, settings)
      new RecordedOutput(yolo.root, record, Seq(record), None, yolo, resumes)
    }
  }

  /** Tells files apart by their contents, wherever they lie. */
  def fingerprint(file: Path): String = closing(Files.newInputStream(file)) { in =>
    val (sum, buffer) = (new CRC32C, new Array[Byte](1 << 16))
    Iterator.continually(in.read(buffer)).takeWhile(_ >= 0).foreach(sum.update(buffer, 0, _))
    s"${Files.size(file)}:${sum.getValue.toHexString}"
  }

  def checksum(text: String): String = {
    val sum = new CRC32C
    sum.update(text.getBytes(UTF_8))
    sum.getValue.toHexString
  }

  private def begin(record: GrowingFile, settings: JsonObject): Unit = {
    record.startWriting()
    record.print(s"$settings\n")
  }

  private def openRecord(place: Path, target: Path, settings: JsonObject, resumes: Boolean): GrowingFile = {
    def refuse(reason: String): Nothing =
      throw new IllegalArgumentException(s"cannot resume ${FileNames.text(target)}: $reason. $StartAgain")
    def unknown = refuse(s"${FileNames.text(place)}, the record of what wrote it, is missing or damaged")
    if (resumes && !Files.exists(place)) unknown
    closingOnFailure(new GrowingFile(place)) { record =>
      require(record.claim(), s"another remx is writing ${FileNames.text(target)}")
      if (resumes) {
        val earlier =
          record.readLine().flatMap(line => Try(JsonParser.parseString(line).getAsJsonObject).toOption)
        val others = settings.keySet.asScala.toList.filter(key =>
          earlier.getOrElse(unknown).get(key) != settings.get(key)
        )
        if (others.nonEmpty) refuse(s"the run that wrote it differs in its ${others.mkString(" and ")}")
        record.keepWhatWasRead()
      }
      record
    }
  }
}
