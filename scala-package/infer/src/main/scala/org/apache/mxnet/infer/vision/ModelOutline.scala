package org.apache.mxnet.infer.vision

import scala.util.Try

import org.apache.mxnet.{DType, Shape}
import org.apache.mxnet.infer.{closing, ModelOptions, ModelSource}
import org.apache.mxnet.infer.families.GraphEvidence
import org.apache.mxnet.infer.loading.NativeModel

/**
 * What a checkpoint's shapes say about it when it is fed one photo, whatever its pixel scale and labels.
 *
 * @param size the size of the options, else the one that the graph declares, else the caller's fallback
 * @param form the detector form that the outputs' shapes would allow
 * @param detectorClasses where the graph shows them
 * @param scores how many values the first output holds, which are a classifier's classes
 * @param takesSoftmax whether `withSoftmax(true)` applies one to that output
 */
private[mxnet] final case class ModelOutline(
    inputName: String,
    inputShape: Shape,
    size: Size,
    form: Option[String],
    detectorClasses: Option[Long],
    scores: Long,
    takesSoftmax: Boolean
)

private[mxnet] object ModelOutline {
  def of(source: ModelSource, options: ModelOptions, fallbackSize: Size): ModelOutline =
    NativeModel.open(source, options)(checkpoint => Seq(checkpoint.dataInput -> DType.Float32)) {
      (opened, checkpoint) =>
        closing(opened) { model =>
          val graph = new GraphEvidence(model)
          val size = options.values.size.orElse(InputLayout.sizeIn(graph.inputShape)).getOrElse(fallbackSize)
          val input = InputLayout.of(model, size, InputLayout.in(graph.inputShape)).shapeOf(size)
          val outputs = model.outputShapes(Seq(input))
          val form = Try(DetectorForm.byShapes(outputs, model.name).name).toOption
          val meaning = source.describe(model, checkpoint).outputs(input)
          val takesSoftmax = Try(ClassScores.of(outputs, meaning.scores, Some(true), model.name)).toOption
            .exists(scores => scores.output == 0 && scores.conversion == ClassScores.Softmax)
          val scores = outputs.head.toLongs.product
          ModelOutline(checkpoint.dataInput, input, size, form, meaning.classes, scores, takesSoftmax)
        }
    }
}
