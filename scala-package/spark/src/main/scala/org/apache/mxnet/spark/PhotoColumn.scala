package org.apache.mxnet.spark

import org.apache.spark.TaskContext
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.sql.Row
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.types._
import org.apache.spark.util.SerializableConfiguration

import org.apache.mxnet.infer.Photo

/** A row's photo, and how many of its bytes stay in memory for as long as the row does. */
private[spark] final case class PhotoInput(row: InternalRow, photo: Photo, bytesInRow: Int)

/** One of the three ways in which a column holds photos. */
private[spark] sealed abstract class PhotoColumn(column: InputColumn) extends Serializable {
  def read(rows: Iterator[InternalRow], task: TaskContext): Iterator[PhotoInput]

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
    case image: StructType => new Decoded(job.input, Columns.textIndex(image, "origin"))
    case _ =>
      val hadoop = new SerializableConfiguration(HadoopFiles.configuration(job.session))
      new Paths(job.input, job.session.sparkContext.broadcast(hadoop), readThreads, job.limit.bytes)
  }

  private def textOf(value: Any) = Option(value).map(_.toString).filter(_.nonEmpty)

  private final class Encoded(column: InputColumn) extends PhotoColumn(column) {

    /** Where `binaryFile` says which file a row is. */
    private val path = Columns.textIndex(column.schema, "path").map(InputColumn(column.schema, _))

    def read(rows: Iterator[InternalRow], task: TaskContext): Iterator[PhotoInput] = rows.map { row =>
      val bytes = column.valueIn(row).asInstanceOf[Array[Byte]]
      val name = path.flatMap(names => textOf(names.valueIn(row))).getOrElse(anonymous)
      PhotoInput(row, Photo.encoded(bytes, name), lengthOf(bytes))
    }
  }

  private final class Decoded(column: InputColumn, originIndex: Option[Int]) extends PhotoColumn(column) {
    def read(rows: Iterator[InternalRow], task: TaskContext): Iterator[PhotoInput] = rows.map { row =>
      Option(column.valueIn(row).asInstanceOf[Row]) match {
        case None => PhotoInput(row, Photo.unreadable(anonymous, "it is null"), 0)
        case Some(image) =>
          val pixels = image.getAs[Array[Byte]]("data")
          PhotoInput(row, photoOf(image, pixels), lengthOf(pixels))
      }
    }

    private def photoOf(image: Row, pixels: Array[Byte]): Photo = {
      val name = originIndex.flatMap(index => textOf(image.get(index))).getOrElse(anonymous)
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
    def read(rows: Iterator[InternalRow], task: TaskContext): Iterator[PhotoInput] = {
      val configuration = hadoop.value.value
      new ReadAhead[InternalRow, PhotoInput](rows, threads, budget, task)({ (row, reserve) =>
        val photo = textOf(column.valueIn(row)) match {
          case Some(path) => PhotoStore.fetch(path, configuration, reserve)
          case None => Photo.unreadable(anonymous, "the path is null or empty")
        }
        PhotoInput(row, photo, 0)
      })
    }
  }

  private def lengthOf(bytes: Array[Byte]): Int = if (bytes == null) 0 else bytes.length
}
