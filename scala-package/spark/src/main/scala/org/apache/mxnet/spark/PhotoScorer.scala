package org.apache.mxnet.spark

import scala.collection.mutable

import org.apache.spark.TaskContext
import org.apache.spark.sql.catalyst.InternalRow

import org.apache.mxnet.infer.{ModelOptions, Photo}
import org.apache.mxnet.internal.settings.Settings

/** What a stage has settled about its photos. */
private[spark] final case class PhotoWork(column: PhotoColumn, limit: BatchLimit, maxPixels: Option[Long])

/** Streams photos through a model, a batch at a time. */
private[spark] abstract class PhotoScorer(work: PhotoWork) extends Scorer {
  import work.{column, limit}

  private val driverMaxPixels = ModelOptions.defaultMaxPixels

  protected def scoreEach(model: Model, photos: Iterator[Photo])(emit: Scorer.Answer => Unit): Unit

  /** Without the param, the limit is the executor's `remx.maxPixels`, or else the driver's. */
  override def optionsHere(options: ModelOptions): ModelOptions = {
    def usual =
      if (Settings.text("remx.maxPixels").nonEmpty) ModelOptions.defaultMaxPixels else driverMaxPixels
    options.withMaxPixels(work.maxPixels.getOrElse(usual))
  }

  final def score(
      model: => Model,
      rows: Iterator[InternalRow],
      task: TaskContext
  ): Iterator[Scorer.Scored] = {
    val inputs = column.read(rows, task)
    Iterator.continually(inputs).takeWhile(_.hasNext).flatMap(scoreBatch(model, _, task))
  }

  /** The model pulls each photo when it is ready for it, so a file that was read is dropped once scored. */
  private def scoreBatch(model: Model, inputs: Iterator[PhotoInput], task: TaskContext) = {
    val rows = mutable.ArrayBuffer.empty[InternalRow]
    val photos = new Iterator[Photo] {
      private var bytes = 0L

      def hasNext: Boolean = rows.size < limit.rows && bytes < limit.bytes && inputs.hasNext

      def next(): Photo = {
        Tasks.stopIfKilled(task)
        val input = inputs.next()
        rows += input.row
        bytes += input.bytesInRow
        input.photo
      }
    }
    val answers = mutable.ArrayBuffer.empty[Scorer.Answer]
    scoreEach(model, photos)(answers += _)
    rows.zip(answers)
  }
}
