package org.apache.mxnet.infer.families

import org.apache.mxnet.{MXNetError, Shape}
import org.apache.mxnet.infer.ModelOptions.Use
import org.apache.mxnet.infer.loading.NativeModel
import org.apache.mxnet.infer.vision._

/** One of Ultralytics' exports, which describes itself in its metadata. The values are Python's literals. */
private[infer] final class UltralyticsDescription(model: NativeModel) extends PhotoDescription {
  private val metadata = model.metadata
  private val task = metadata("task")
  private val declared = PhotoInputs.declared(model)

  private def refuse(key: String, reason: String): Nothing =
    throw new MXNetError(s"the '$key' in the metadata of the model ${model.name} $reason")

  override def refusal(use: Use): Option[String] = {
    val isRtDetr = metadata.get("head").contains("RTDETRDecoder") ||
      metadata.get("description").exists(_.matches("(?is)Ultralytics rt-?detr.*"))
    def unlessFor(wanted: String) =
      Some(s"is Ultralytics' export for the task '$task', but ${use.user} needs '$wanted'").filter(_ =>
        task != wanted
      )
    use match {
      case Use.Detecting if isRtDetr =>
        Some("is Ultralytics' RT-DETR. remx decodes their YOLO, and transformers' RT-DETR")
      case Use.Detecting => unlessFor("detect")
      case Use.Classifying => unlessFor("classify")
      case _ => None
    }
  }

  override def readsPreprocessorFile: Boolean = false

  override def requiredSize: Option[Size] = InputLayout.sizeIn(declared)

  def framing: Either[String, Framing] =
    requiredSize.orElse(exportedSize).map(framingAt).toRight("its metadata has no imgsz")

  /** Where the graph takes any size, the border only reaches the next multiple of the stride. */
  override def framingAt(size: Size): Framing =
    if (task == "classify") {
      val sizing = if (size.width == size.height) Sizing.covering(size) else Sizing.Exactly(size)
      Framing.croppedAsTorchvision(sizing, size)
    } else Framing.Bordered(size, level = 114, numbers("stride").map(_.max).filter(_ => requiredSize.isEmpty))

  def takesAnyShape: Boolean = false

  def filter: Filter = if (task == "classify") Filter.PillowBilinear else Filter.OpenCvFixedPoint

  def scale: Option[PixelScale] = Some(PixelScale.Fractions)

  def layout: Option[InputLayout] = InputLayout.in(declared)

  def processor: Option[String] = None

  def outputs(input: Shape): OutputMeaning = {
    val classes = labels.map(_.names.size.toLong)
    val isDecoded = metadata.get("end2end").contains("True") ||
      metadata.get("args").exists(_.matches("""(?s).*['"]nms['"]: *True.*"""))
    // Old exports have neither key.
    val form = PhotoInputs.outputShapes(model, input).head.toVector match {
      case Vector(_, values, 6) if isDecoded || !classes.contains(values - 4L) => YoloForm.Rows
      case _ => if (isDecoded) YoloForm.Rows else YoloForm.Raw
    }
    val kind = if (task == "classify") ScoreKind.Probabilities else ScoreKind.Other
    OutputMeaning(Some(form), classes, model.outputs.map(_ => kind))
  }

  lazy val labels: Option[ClassNames] = metadata.get("names").map { literal =>
    val names =
      PythonLiteral.numberedTexts(literal).getOrElse(refuse("names", "does not name the classes from 0 up"))
    ClassNames(names, "its metadata")
  }

  private def exportedSize: Option[Size] = numbers("imgsz").map(sides => Size(sides.last, sides.head))

  private def numbers(key: String): Option[Vector[Int]] = metadata.get(key).map { literal =>
    val items = literal.replaceAll("[\\[\\]() ]", "").split(",", -1).toVector
    if (items.size <= 3 && items.forall(_.matches("[1-9][0-9]{0,4}"))) items.map(_.toInt)
    else refuse(key, "is no number of pixels")
  }
}

private[infer] object UltralyticsDescription {
  def suits(metadata: Map[String, String]): Boolean =
    metadata.contains("task") && (metadata.get("author").contains("Ultralytics") || Seq("names", "imgsz")
      .forall(metadata.contains))
}
