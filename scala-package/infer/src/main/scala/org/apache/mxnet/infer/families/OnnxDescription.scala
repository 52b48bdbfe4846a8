package org.apache.mxnet.infer.families

import org.apache.mxnet.{DType, MXNetError, Shape}
import org.apache.mxnet.infer.loading.{ModelFile, ModelFolder, NativeModel}
import org.apache.mxnet.infer.vision._

/** An ONNX file: what the files beside it state, and else what its graph shows. */
private[infer] final class OnnxDescription(folder: ModelFolder, model: NativeModel, file: ModelFile)
    extends HubDescription(folder, model) {
  private val declared = PhotoInputs.declared(model)

  override def requiredSize: Option[Size] = InputLayout.sizeIn(declared)

  def framing: Either[String, Framing] = timm.map(_.framing).getOrElse {
    val whole = Some(Framing.Resized(Sizing.Unchanged)).filter(_ => hasTorchvisionTransform)
    requiredSize.map(Framing.stretched).orElse(whole).toRight("its graph fixes none")
  }

  def takesAnyShape: Boolean =
    requiredSize.isEmpty && (hasTorchvisionTransform || processor
      .flatMap(ImageProcessor.Known.get)
      .exists(_.takesAnyShape))

  def filter: Filter = timm.fold(Filter.OpenCvLinear)(_.filter)

  def scale: Option[PixelScale] = timm.flatMap(_.scale).orElse {
    if (hasTorchvisionTransform) Some(PixelScale.Fractions)
    else Some(PixelScale.Raw).filter(_ => model.inputs.head.dtype == DType.UInt8 || rescalesInput)
  }

  def layout: Option[InputLayout] = InputLayout.in(declared)

  protected def form(input: Shape): Option[DetectorForm] = {
    val shapes = PhotoInputs.outputShapes(model, input)
    if (QueryForm.RtDetr.fitsNamed(shapes, model.outputNames))
      PreprocessorConfig.kindIn(folder).orElse(processor).flatMap(ImageProcessor.formOf)
    else Some(TorchvisionForm).filter(_ => hasTorchvisionTransform || hasTorchvisionOutputs)
  }

  protected def shownScores(input: Shape): Vector[ScoreKind] =
    new GraphEvidence(model).outputs(PhotoInputs.shapes(model, input)).scores

  private def hasTorchvisionOutputs = TorchvisionForm.OutputNames.forall(model.outputNames.contains)

  /** torchvision's detectors normalise values from 0 to 1 and resize them, in a module of this name. */
  private lazy val hasTorchvisionTransform: Boolean =
    TorchvisionForm.fitsNamed(file.outputs.map(_.shape), file.outputs.map(_.name)) && {
      val layers = file.layers
      Seq("Sub", "Div", "Resize").forall(step => layers.exists(_.contains(s"/transform/$step")))
    }

  /** A graph that does not take the trial size shows nothing. */
  private def rescalesInput: Boolean = layout.exists { known =>
    val trial = PhotoInputs.shapes(model, known.shapeOf(requiredSize.getOrElse(Size(224, 224))))
    try model.evidence("input", trial)("rescales").toBoolean
    catch { case failure: MXNetError if failure.getClass == classOf[MXNetError] => false }
  }
}
