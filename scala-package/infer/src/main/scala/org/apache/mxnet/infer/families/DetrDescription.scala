package org.apache.mxnet.infer.families

import org.apache.mxnet.{MXNetError, Shape}
import org.apache.mxnet.infer.loading.{JsonSettings, ModelFileNames, ModelFolder, NativeModel}
import org.apache.mxnet.infer.vision._

/** DETR, with the values that it was published with. */
private[infer] final class DetrDescription(folder: ModelFolder, model: NativeModel) extends PhotoDescription {
  private val file = folder.describe(ModelFileNames.Config)
  private val config =
    JsonSettings.parse(folder.bytes(ModelFileNames.Config), reason => throw new MXNetError(s"$file: $reason"))

  require(
    config.text("model_type").contains("detr"),
    s"the model ${model.name} is no DETR, so only Predictor runs it"
  )

  def framing: Either[String, Framing] = Right(Framing.Resized(DetrDescription.PublishedSizing))

  def takesAnyShape: Boolean = true

  def filter: Filter = Filter.PillowBilinear

  def scale: Option[PixelScale] = Some(PixelScale.ImageNet)

  def layout: Option[InputLayout] = Some(InputLayout.Planes)

  def processor: Option[String] = Some("Detr")

  def outputs(input: Shape): OutputMeaning = {
    val classes = model.outputShapes(Seq(input)).head.toLongs.last - 1
    OutputMeaning(Some(DetectorForm.Detr), Some(classes), Vector.fill(2)(ScoreKind.Other))
  }

  /** transformers writes no names for two classes that have its default ones. */
  def labels: Option[ClassNames] = Some(config.keysOf("id2label").size).filter(_ > 0).map { count =>
    def name(id: Int) =
      config.text(s"id2label.$id").getOrElse(throw new MXNetError(s"$file: id2label has no $id"))
    ClassNames(Vector.tabulate(count)(name), file)
  }
}

private[infer] object DetrDescription {

  /** A short edge of 800 and a long edge of at most 1333, as the model was trained. */
  object PublishedSizing extends Sizing {
    private val ShortEdge = 800
    private val MaxLongEdge = 1333

    def apply(photo: Size): Size = {
      val (short, long) = (photo.shortEdge.toLong, photo.longEdge.toLong)
      if (long * ShortEdge <= short * MaxLongEdge)
        photo.withEdges(ShortEdge, (long * ShortEdge / short).toInt)
      else photo.withEdges(math.rint(short.toDouble * MaxLongEdge / long).toInt max 1, MaxLongEdge)
    }
  }
}
