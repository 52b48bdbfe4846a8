package org.apache.mxnet.spark

import org.apache.spark.TaskContext
import org.apache.spark.sql.Row

import org.apache.mxnet.{NDArray, Shape}
import org.apache.mxnet.infer.{withTemporaries, Predictor}

/** Stacks the good samples of a batch into one forward pass. */
private[spark] final class TensorScorer(job: ScoringJob, column: TensorColumn, outputIndex: Int)
    extends Scorer {
  private val rowsPerBatch = {
    val fitting =
      job.limit.bytes.min(HadoopFiles.MaxArrayLength) / java.lang.Float.BYTES / column.sampleLength
    fitting.max(1).min(job.limit.rows.toLong).toInt
  }

  def score(rows: Iterator[Row], task: TaskContext): Iterator[(Row, Scorer.Answer)] = {
    lazy val predictor = job.model.lease(task, purpose = column.shape)(Predictor.open(_, batchShape(1), _))
    rows.grouped(rowsPerBatch).flatMap { batch =>
      Tasks.stopIfKilled(task)
      val samples = batch.iterator.map(column.read).toVector
      val good = samples.flatMap(_.toOption)
      val outputs = if (good.isEmpty) Iterator.empty else predict(predictor, good).iterator
      batch.zip(samples.map(_.map(_ => outputs.next().toIndexedSeq)))
    }
  }

  private def predict(predictor: Predictor, samples: Vector[Array[Float]]): Vector[Array[Float]] = {
    val count = samples.size
    val stacked = Array.concat(samples: _*)
    val values = withTemporaries {
      val outputs = predictor.predictWithNDArray(Vector(NDArray.array(stacked, batchShape(count))))
      require(
        outputIndex < outputs.size,
        s"outputIndex is $outputIndex, but there are ${outputs.size} outputs"
      )
      val output = outputs(outputIndex)
      require(
        count == 1 || output.shape.toVector.headOption.contains(count),
        s"$count samples gave an output of ${output.shape}, which does not start with the batch axis: " +
          "call setBatchSize(1)"
      )
      output.toArray
    }
    val length = values.length / count
    Vector.tabulate(count)(sample => values.slice(sample * length, (sample + 1) * length))
  }

  private def batchShape(count: Int): Shape = Shape(count +: column.shape: _*)
}
