package org.apache.mxnet.spark

import org.apache.spark.ml.param.{IntArrayParam, IntParam, ParamValidators}
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}
import org.apache.spark.sql.types.{ArrayType, DataType, FloatType}

/**
 * Runs a model with one input on a column of tensors.
 * {{{
 * new TensorPrediction().setModelPrefix("models/lenet").setInputShape(Array(1, 28, 28)).transform(digits)
 * }}}
 * The input column, `features` by default, holds ML vectors or arrays of numbers, either flat or nested as
 * the shape is. The output column, `prediction` by default, holds one output of the model as a flat
 * `array<float>`. A row that is null or does not fit the shape is treated as a bad photo is.
 */
final class TensorPrediction(override val uid: String) extends ModelTransformer[TensorPrediction] {
  def this() = this(Identifiable.randomUID("tensorPrediction"))

  /** The shape of one sample, without the batch axis. */
  val inputShape: IntArrayParam =
    new IntArrayParam(this, "inputShape", "the shape of one sample", TensorPrediction.isSampleShape)

  /** Which of the model's outputs is kept. The default is the first, 0. */
  val outputIndex: IntParam =
    new IntParam(this, "outputIndex", "which of the model's outputs is kept", ParamValidators.gtEq(0))

  setDefault(inputCol -> "features", outputCol -> "prediction", outputIndex -> 0)

  def setInputShape(value: Array[Int]): TensorPrediction = updated(inputShape, value)

  def setOutputIndex(value: Int): TensorPrediction = updated(outputIndex, value)

  def getInputShape: Array[Int] = $(inputShape)

  def getOutputIndex: Int = $(outputIndex)

  private[spark] def outputType: DataType = ArrayType(FloatType, containsNull = false)

  private[spark] override def checkParams(): Unit = {
    super.checkParams()
    require(isSet(inputShape), s"$uid needs the shape of a sample: call setInputShape")
  }

  private[spark] def checkInput(column: InputColumn): Unit = TensorColumn(column, $(inputShape).toVector)

  private[spark] def scorer(job: ScoringJob): Scorer =
    new TensorScorer(TensorColumn(job.input, $(inputShape).toVector), $(outputIndex), job.limit)
}

object TensorPrediction extends MLReadable[TensorPrediction] {
  override def read: MLReader[TensorPrediction] = new StageReader(classOf[TensorPrediction])

  override def load(path: String): TensorPrediction = read.load(path)

  private def isSampleShape(shape: Array[Int]): Boolean =
    shape != null && shape.forall(_ > 0) && shape.map(BigInt(_)).product <= HadoopFiles.MaxArrayLength
}
