package org.apache.mxnet.spark

import scala.util.Try

import org.apache.spark.TaskContext
import org.apache.spark.sql.{DataFrame, Encoders, Row, SparkSession}
import org.apache.spark.sql.catalyst.expressions.GenericRowWithSchema
import org.apache.spark.sql.types.StructType

/** The part of a transformer that runs in a task. */
private[spark] abstract class Scorer extends Serializable {

  /** Each row with its answer, lazily and in order. A fault that is not one row's is thrown. */
  def score(rows: Iterator[Row], task: TaskContext): Iterator[(Row, Scorer.Answer)]
}

private[spark] object Scorer {

  /** The value of the output column, or why the row has none. */
  type Answer = Try[Any]

  /**
   * Scores whole partitions. Unlike a UDF, this is opaque to the optimizer, which therefore cannot copy the
   * work into each filter and projection that uses the result.
   */
  def appendAnswers(input: DataFrame, scorer: Scorer, schema: StructType, keepsErrors: Boolean): DataFrame = {
    def extend(row: Row, answer: Answer): Row = {
      val values = new Array[Any](schema.length)
      for (i <- 0 until row.length) values(i) = row.get(i)
      if (keepsErrors && answer.isFailure) values(row.length + 1) = answer.failed.get.getMessage
      else values(row.length) = answer.get
      // A `map` that follows is handed this very object, and may ask for fields by name.
      new GenericRowWithSchema(values, schema)
    }
    val scored = input.mapPartitions { rows: Iterator[Row] =>
      scorer.score(rows, TaskContext.get()).map { case (row, answer) => extend(row, answer) }
    }(Encoders.row(schema))
    Columns.withMetadataOf(schema, scored)
  }
}

/** A batch ends at this many rows, or once it holds this many bytes of input. */
private[spark] final case class BatchLimit(rows: Int, bytes: Long)

/** What one call of `transform` has settled. The session stays on the driver. */
private[spark] final case class ScoringJob(
    @transient session: SparkSession,
    input: InputColumn,
    model: ShippedModel,
    limit: BatchLimit
)
