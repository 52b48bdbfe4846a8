package org.apache.mxnet.spark

import scala.util.Try

import org.apache.spark.TaskContext
import org.apache.spark.sql.{DataFrame, SparkSession}
import org.apache.spark.sql.catalyst.{CatalystTypeConverters, InternalRow}
import org.apache.spark.sql.catalyst.expressions.JoinedRow
import org.apache.spark.sql.types.StructType
import org.apache.spark.unsafe.types.UTF8String

import org.apache.mxnet.infer.{ModelOptions, ModelSource}

/** The part of a transformer that opens its model, and that runs in a task. */
private[spark] abstract class Scorer extends Serializable {
  type Model <: AutoCloseable

  /** Tells apart the things that scorers make of the same files and options. */
  def purpose: AnyRef = getClass

  /** Completes the driver's options with the settings of the JVM that is to run the model. */
  def optionsHere(options: ModelOptions): ModelOptions = options

  /** Refuses a model that does not suit the stage. */
  protected def open(source: ModelSource, options: ModelOptions): Model

  /** As `open`, with a refusal in the terms of the stage's params. */
  final def load(files: ModelFiles, options: ModelOptions): Model =
    try open(files.source, options)
    catch {
      case refusal: IllegalArgumentException =>
        throw new IllegalArgumentException(Scorer.namingSetters(String.valueOf(refusal.getMessage)), refusal)
    }

  /** The native bytes that one running task needs beside the model. */
  def taskBytes(model: Model): Long

  /** Each row with its answer, lazily and in order. A fault that is not one row's is thrown. */
  def score(model: => Model, rows: Iterator[InternalRow], task: TaskContext): Iterator[Scorer.Scored]
}

private[spark] object Scorer {

  /** The value of the output column, or why the row has none. */
  type Answer = Try[Any]

  type Scored = (InternalRow, Answer)

  /** How the library names an option, and the command line's flag for it. */
  private val OptionName =
    """\bwith(Size|Mean|Std|Form|Labels|Softmax|KeepAspect|Bgr|Epoch|Output|Threshold|TopK|Precision)\b(?: \(--[a-z-]+\))?""".r

  private val ParamNames = Map("Size" -> "InputShape", "Output" -> "Layer")

  private def namingSetters(message: String): String =
    OptionName.replaceAllIn(message, found => "set" + ParamNames.getOrElse(found.group(1), found.group(1)))

  /** `schema` is the input's, then the output column, then perhaps the error column. */
  def appendAnswers(input: DataFrame, scorer: Scorer, model: ShippedModel, schema: StructType): DataFrame = {
    val added = schema.drop(input.schema.length)
    val (outputType, keepsErrors) = (added.head.dataType, added.size > 1)
    CatalystRows.mapPartitions(input, schema) { rows =>
      val task = TaskContext.get()
      val stored = CatalystTypeConverters.createToCatalystConverter(outputType)
      // An empty partition loads nothing.
      lazy val opened = model.lease(scorer, task)
      scorer.score(opened, rows, task).map { case (row, answer) =>
        val columns =
          if (!keepsErrors) InternalRow(stored(answer.get))
          else if (answer.isSuccess) InternalRow(stored(answer.get), null)
          else InternalRow(null, UTF8String.fromString(answer.failed.get.getMessage))
        new JoinedRow(row, columns)
      }
    }
  }
}

/** A batch ends at this many rows, or once it holds this many bytes of input. */
private[spark] final case class BatchLimit(rows: Int, bytes: Long)

/** What one call of `transform` has settled. It stays on the driver. */
private[spark] final case class ScoringJob(
    session: SparkSession,
    files: ModelFiles,
    input: InputColumn,
    limit: BatchLimit
)
