package org.apache.mxnet.spark

import org.apache.mxnet.internal.closingOnFailure
import org.apache.spark.TaskContext
import org.apache.spark.sql.catalyst.InternalRow

import org.apache.mxnet.{MXNetError, NDArray, Shape}
import org.apache.mxnet.infer.{withTemporaries, ModelOptions, ModelSource, Predictor}
import org.apache.mxnet.internal.jni.NativeMemoryExhausted

/** Stacks the good samples of a batch into one forward pass, if the output keeps them apart. */
private[spark] final class TensorScorer(column: TensorColumn, outputIndex: Int, limit: BatchLimit)
    extends Scorer {
  type Model = TensorModel

  private val rowsPerBatch = {
    val fitting = limit.bytes.min(HadoopFiles.MaxArrayLength) / java.lang.Double.BYTES / column.sampleLength
    fitting.max(1).min(limit.rows.toLong).toInt
  }

  override def purpose: AnyRef = (column.shape, outputIndex)

  protected def open(source: ModelSource, options: ModelOptions): TensorModel =
    closingOnFailure(Predictor.open(source, Shape(1 +: column.shape: _*), options)) {
      new TensorModel(_, column.shape, outputIndex)
    }

  def taskBytes(model: TensorModel): Long = model.callBytes(rowsPerBatch)

  def score(model: => TensorModel, rows: Iterator[InternalRow], task: TaskContext): Iterator[Scorer.Scored] =
    rows.grouped(rowsPerBatch).flatMap { batch =>
      Tasks.stopIfKilled(task)
      val samples = batch.iterator.map(column.read).toVector
      val good = samples.flatMap(_.toOption)
      val outputs = if (good.isEmpty) Iterator.empty else model.predict(good).iterator
      batch.zip(samples.map(_.map(_ => outputs.next())))
    }
}

/** One output of a predictor, for each sample. */
private[spark] final class TensorModel(predictor: Predictor, sampleShape: Vector[Int], outputIndex: Int)
    extends AutoCloseable {
  require(
    outputIndex < predictor.outputShapes.size,
    s"outputIndex is $outputIndex, but there are ${predictor.outputShapes.size} outputs"
  )

  /** Judged at two batch sizes, since at one the first extent may equal it by chance. */
  private val takesBatches: Boolean = {
    val single = predictor.outputShapes(outputIndex)._2.toVector
    try
      single.headOption.contains(1) &&
        predictor.model.outputShapes(Seq(batchShape(2)))(outputIndex).toVector == single.updated(0, 2)
    catch { case failure: MXNetError if !failure.isInstanceOf[NativeMemoryExhausted] => false }
  }

  def callBytes(samples: Int): Long = {
    val sampleBytes = java.lang.Double.BYTES.toLong * sampleShape.product
    (predictor.callBytes + sampleBytes) * (if (takesBatches) samples else 1)
  }

  def predict(samples: Vector[Array[Double]]): Vector[Array[Float]] =
    if (takesBatches) together(samples) else samples.flatMap(sample => together(Vector(sample)))

  def close(): Unit = predictor.close()

  private def together(samples: Vector[Array[Double]]): Vector[Array[Float]] = {
    val stacked = Array.concat(samples: _*)
    val values = withTemporaries {
      predictor
        .predictWithNDArray(Vector(NDArray.array(stacked, batchShape(samples.size))))(outputIndex)
        .toArray
    }
    val length = values.length / samples.size
    Vector.tabulate(samples.size)(sample => values.slice(sample * length, (sample + 1) * length))
  }

  private def batchShape(count: Int): Shape = Shape(count +: sampleShape: _*)
}
