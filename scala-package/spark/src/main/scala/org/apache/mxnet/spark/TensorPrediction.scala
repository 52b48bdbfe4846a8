package org.apache.mxnet.spark

import org.apache.spark.ml.param.{IntArrayParam, IntParam, ParamValidators}
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}
import org.apache.spark.sql.types.{ArrayType, DataType, FloatType}

import org.apache.mxnet.infer.{withTemporaries, ModelSource}

/**
 * Runs a model with one input on a column of tensors.
 * {{{
 * new TensorPrediction().setModel("models/lenet.onnx").transform(digits)
 * }}}
 * The input column, `features` by default, holds ML vectors or arrays of numbers, either flat or nested as
 * the shape is. The output column, `prediction` by default, holds one output of the model as a flat
 * `array<float>`. A row that is null or does not fit the shape is treated as a bad photo is.
 */
final class TensorPrediction(override val uid: String) extends ModelTransformer[TensorPrediction] {
  def this() = this(Identifiable.randomUID("tensorPrediction"))

  /** The shape of one sample, without the batch axis. It must be set unless the model declares it. */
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

  private[spark] def defaultModel: Option[ModelSource] = None

  private[spark] def checkInput(column: InputColumn): Unit =
    get(inputShape).fold(TensorColumn.check(column))(shape => TensorColumn(column, shape.toVector))

  private[spark] def scorer(job: ScoringJob): Scorer = {
    val shape = get(inputShape).getOrElse(declaredShape(job.files))
    new TensorScorer(TensorColumn(job.input, shape.toVector), $(outputIndex), job.limit)
  }

  private def declaredShape(files: ModelFiles): Array[Int] = {
    val declared = withTemporaries {
      val file = files.source.read($(epoch))
      file.inputs.filter(_.name == file.dataInput).flatMap(_.shape.toVector)
    }
    val sample = declared.drop(1).toArray
    require(
      declared.nonEmpty && TensorPrediction.isSampleShape(sample),
      s"the model ${files.origin} does not declare the shape of a sample: call setInputShape"
    )
    sample
  }
}

object TensorPrediction extends MLReadable[TensorPrediction] {
  override def read: MLReader[TensorPrediction] = new StageReader(classOf[TensorPrediction])

  override def load(path: String): TensorPrediction = read.load(path)

  private def isSampleShape(shape: Array[Int]): Boolean =
    shape != null && shape.forall(_ > 0) && shape.map(BigInt(_)).product <= HadoopFiles.MaxArrayLength
}
