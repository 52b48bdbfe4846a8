package org.apache.mxnet.infer.families

import org.apache.mxnet.Shape
import org.apache.mxnet.infer.loading.{ModelFolder, NativeModel}
import org.apache.mxnet.infer.vision._

/** A built-in architecture, as its files describe it. */
private[infer] class NetworkDescription(folder: ModelFolder, model: NativeModel)
    extends HubDescription(folder, model) {
  def framing: Either[String, Framing] =
    timm
      .map(_.framing)
      .orElse(vitSize.map(size => Right(Framing.stretched(size))))
      .getOrElse(Left("it fixes none"))

  def takesAnyShape: Boolean = false

  def filter: Filter = timm.fold(Filter.PillowBilinear)(_.filter)

  def scale: Option[PixelScale] = timm.flatMap(_.scale)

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
  def of(folder: ModelFolder, model: NativeModel): NetworkDescription = {
    val plain = new NetworkDescription(folder, model)
    if (plain.modelType.contains("detr")) new DetrDescription(folder, model) else plain
  }
}
