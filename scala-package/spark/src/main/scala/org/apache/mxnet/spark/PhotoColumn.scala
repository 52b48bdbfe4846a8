package org.apache.mxnet.spark

import java.io.FileNotFoundException
import java.nio.file.AccessDeniedException

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.{
  ChecksumException,
  ParentNotDirectoryException,
  Path,
  UnsupportedFileSystemException
}
import org.apache.hadoop.security.AccessControlException
import org.apache.spark.TaskContext
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.sql.Row
import org.apache.spark.sql.types._
import org.apache.spark.util.SerializableConfiguration

import org.apache.mxnet.infer.Photo

/** A row's photo, and how many of its bytes stay in memory for as long as the row does. */
private[spark] final case class PhotoInput(row: Row, photo: Photo, bytesInRow: Int)

/** One of the three ways in which a column holds photos. */
private[spark] sealed abstract class PhotoColumn(column: InputColumn) extends Serializable {
  def read(rows: Iterator[Row], task: TaskContext): Iterator[PhotoInput]

  protected def anonymous: String = s"column ${column.name}"
}

private[spark] object PhotoColumn {
  private val ImageFields =
    Seq("height" -> IntegerType, "width" -> IntegerType, "nChannels" -> IntegerType, "data" -> BinaryType)

  def check(column: InputColumn): Unit = column.dataType match {
    case BinaryType | _: StringType =>
    case image: StructType if ImageFields.forall { case (name, kind) =>
          Columns.indexOf(image, name, kind).nonEmpty
        } =>
    case _ => column.refuse("encoded photos (binary), their paths (string), or Spark's image schema")
  }

  def apply(job: ScoringJob, readThreads: Int): PhotoColumn = job.input.dataType match {
    case BinaryType => new Encoded(job.input)
    case image: StructType => new Decoded(job.input, Columns.indexOf(image, "origin", StringType))
    case _ =>
      val hadoop = new SerializableConfiguration(HadoopFiles.configuration(job.session))
      new Paths(job.input, job.session.sparkContext.broadcast(hadoop), readThreads, job.limit.bytes)
  }

  private def textAt(row: Row, index: Option[Int]) =
    index.flatMap(i => Option(row.getString(i))).filter(_.nonEmpty)

  private final class Encoded(column: InputColumn) extends PhotoColumn(column) {

    /** Where `binaryFile` says which file a row is. */
    private val pathIndex = Columns.indexOf(column.schema, "path", StringType)

    def read(rows: Iterator[Row], task: TaskContext): Iterator[PhotoInput] = rows.map { row =>
      val bytes = row.getAs[Array[Byte]](column.index)
      PhotoInput(row, Photo.encoded(bytes, textAt(row, pathIndex).getOrElse(anonymous)), lengthOf(bytes))
    }
  }

  private final class Decoded(column: InputColumn, originIndex: Option[Int]) extends PhotoColumn(column) {
    def read(rows: Iterator[Row], task: TaskContext): Iterator[PhotoInput] = rows.map { row =>
      Option(row.getStruct(column.index)) match {
        case None => PhotoInput(row, Photo.unreadable(anonymous, "it is null"), 0)
        case Some(image) =>
          val pixels = image.getAs[Array[Byte]]("data")
          PhotoInput(row, photoOf(image, pixels), lengthOf(pixels))
      }
    }

    private def photoOf(image: Row, pixels: Array[Byte]): Photo = {
      val name = textAt(image, originIndex).getOrElse(anonymous)
      val (width, height) = (image.getAs[Int]("width"), image.getAs[Int]("height"))
      if (width < 0) Photo.unreadable(name, "Spark could not decode it")
      else Photo.bgr(pixels, width, height, image.getAs[Int]("nChannels"), name)
    }
  }

  private final class Paths(
      column: InputColumn,
      hadoop: Broadcast[SerializableConfiguration],
      threads: Int,
      budget: Long
  ) extends PhotoColumn(column) {
    def read(rows: Iterator[Row], task: TaskContext): Iterator[PhotoInput] = {
      val configuration = hadoop.value.value
      new ReadAhead[Row, PhotoInput](rows, threads, budget, task)({ (row, reserve) =>
        val photo = textAt(row, Some(column.index)) match {
          case Some(path) => fetch(path, configuration, reserve)
          case None => Photo.unreadable(anonymous, "the path is null or empty")
        }
        PhotoInput(row, photo, 0)
      })
    }

    /** An outage is not caught: it fails the task, so that Spark tries again and no good photo is written off. */
    private def fetch(path: String, configuration: Configuration, reserve: Long => Unit): Photo =
      try {
        val file = HadoopFiles.locate(new Path(path), configuration)
        if (file.length > MaxFileBytes)
          Photo.unreadable(path, s"its ${file.length} bytes exceed the limit of $MaxFileBytes")
        else {
          reserve(file.length)
          Photo.encoded(file.read(), path)
        }
      } catch {
        case failure @ (_: FileNotFoundException | _: ParentNotDirectoryException |
            _: AccessControlException | _: AccessDeniedException | _: ChecksumException |
            _: UnsupportedFileSystemException) =>
          Photo.unreadable(path, failure.getMessage)
        case failure: IllegalArgumentException =>
          Photo.unreadable(path, s"not a path (${failure.getMessage})")
      }
  }

  /** A file passes through a heap that other tasks share, so a stray video must not fill it. */
  private val MaxFileBytes = math.min(Runtime.getRuntime.maxMemory / 8, HadoopFiles.MaxArrayLength)

  private def lengthOf(bytes: Array[Byte]): Int = if (bytes == null) 0 else bytes.length
}
