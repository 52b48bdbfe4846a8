package org.apache.mxnet.spark

import org.apache.spark.ml.param._

import org.apache.mxnet.infer.ModelOptions

/**
 * A transformer of photos whose answers have a label and a score.
 *
 * @tparam T the concrete transformer, which the setters return
 */
abstract class LabellingTransformer[T <: PhotoTransformer[T]] private[spark] () extends PhotoTransformer[T] {

  /** One name for each class. The default is the model's own names, or else class numbers. */
  final val labels: StringArrayParam = new StringArrayParam(this, "labels", "the name of each class")

  /** The least score that is kept. */
  final val threshold: DoubleParam =
    new DoubleParam(this, "threshold", "the least score that is kept", ParamValidators.inRange(0, 1))

  /** How many of the best answers are kept for each photo. */
  final val topK: IntParam =
    new IntParam(this, "topK", "how many of the best answers are kept", ParamValidators.gt(0))

  def setLabels(value: Array[String]): T = updated(labels, value)

  def setThreshold(value: Double): T = updated(threshold, value)

  def setTopK(value: Int): T = updated(topK, value)

  def getLabels: Array[String] = $(labels)

  def getThreshold: Double = $(threshold)

  def getTopK: Int = $(topK)

  private[spark] override def modelOptions: ModelOptions = {
    def valueOf[A](param: Param[A]) = get(param).orElse(getDefault(param))
    var options = super.modelOptions
    for (names <- get(labels)) options = options.withLabels(names.toVector)
    for (least <- valueOf(threshold)) options = options.withThreshold(least)
    for (count <- valueOf(topK)) options = options.withTopK(count)
    options
  }
}
