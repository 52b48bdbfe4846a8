package org.apache.mxnet.infer.families

import org.apache.mxnet.Shape
import org.apache.mxnet.infer.loading.{ModelFolder, NativeModel}
import org.apache.mxnet.infer.vision._

/** A built-in architecture. DETR has the values that it was published with, and the others have only their files. */
private[infer] final class NetworkDescription(folder: ModelFolder, model: NativeModel)
    extends HubDescription(folder, model) {
  private val isDetr = modelType.contains("detr")

  def framing: Either[String, Framing] =
    if (isDetr) Right(Framing.Resized(NetworkDescription.DetrSizing))
    else
      timm
        .map(_.framing)
        .orElse(vitSize.map(size => Right(Framing.stretched(size))))
        .getOrElse(Left("it fixes none"))

  def takesAnyShape: Boolean = isDetr

  def filter: Filter = timm.fold(Filter.PillowBilinear)(_.filter)

  def scale: Option[PixelScale] = if (isDetr) Some(PixelScale.ImageNet) else timm.flatMap(_.scale)

  def layout: Option[InputLayout] = Some(InputLayout.Planes)

  protected def form(input: Shape): Option[DetectorForm] = processor.flatMap(ImageProcessor.formOf)

  protected def shownScores(input: Shape): Vector[ScoreKind] = model.outputs.map(_ => ScoreKind.Other)

  /** ViT has one position embedding for each patch of this size. */
  private def vitSize: Option[Size] =
    config.filter(_ => modelType.contains("vit")).flatMap(_.numbers("image_size")).map { sides =>
      Size(sides.last.toInt, sides.head.toInt)
    }
}

private[infer] object NetworkDescription {

  /** A short edge of 800 and a long edge of at most 1333, as the model was trained. */
  object DetrSizing extends Sizing {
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
