package org.apache.mxnet.spark

import scala.collection.mutable

import org.apache.spark.TaskContext
import org.apache.spark.sql.Row

import org.apache.mxnet.infer.{ModelOptions, ModelSource, Photo}

/** Streams photos through a detector or classifier, a batch at a time. */
private[spark] abstract class PhotoScorer(job: ScoringJob, column: PhotoColumn) extends Scorer {
  protected type Model <: AutoCloseable

  protected def open(source: ModelSource, options: ModelOptions): Model

  protected def scoreEach(model: Model, photos: Iterator[Photo])(emit: Scorer.Answer => Unit): Unit

  final def score(rows: Iterator[Row], task: TaskContext): Iterator[(Row, Scorer.Answer)] = {
    lazy val model = job.model.lease(task, purpose = getClass)(open)
    val inputs = column.read(rows, task)
    Iterator.continually(inputs).takeWhile(_.hasNext).flatMap(scoreBatch(model, _, task))
  }

  /** The model pulls each photo when it is ready for it, so a file that was read is dropped once scored. */
  private def scoreBatch(model: Model, inputs: Iterator[PhotoInput], task: TaskContext) = {
    val rows = mutable.ArrayBuffer.empty[Row]
    val photos = new Iterator[Photo] {
      private var bytes = 0L

      def hasNext: Boolean = rows.size < job.limit.rows && bytes < job.limit.bytes && inputs.hasNext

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
