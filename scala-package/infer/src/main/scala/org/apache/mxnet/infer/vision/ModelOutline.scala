package org.apache.mxnet.infer.vision

import scala.util.Try

import org.apache.mxnet.{DType, Shape}
import org.apache.mxnet.infer.{ModelOptions, ModelSource}
import org.apache.mxnet.infer.families.GraphEvidence
import org.apache.mxnet.infer.loading.NativeModel
import org.apache.mxnet.internal.closing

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
          val (graph, described) = (new GraphEvidence(model), source.describe(model, checkpoint))
          val size = options.values.size.orElse(InputLayout.sizeIn(graph.inputShape)).getOrElse(fallbackSize)
          val input = InputLayout.of(model, size, described.layout).shapeOf(size)
          val outputs = model.outputShapes(Seq(input))
          val form = Try(DetectorForm.byShapes(outputs, model.name).name).toOption
          val meaning = described.outputs(input)
          val takesSoftmax = Try(ClassScores.of(outputs, meaning.scores, Some(true), model.name)).toOption
            .exists(scores => scores.output == 0 && scores.conversion == ClassScores.Softmax)
          val scores = outputs.head.toLongs.product
          val shown = meaning.form.filter(_.fitsNamed(outputs, model.outputNames))
          val counted =
            shown.flatMap(its => its.classes(its.order(model.outputNames).map(outputs(_).toVector)))
          ModelOutline(
            checkpoint.dataInput,
            input,
            size,
            form,
            counted.orElse(meaning.classes),
            scores,
            takesSoftmax
          )
        }
    }
}
