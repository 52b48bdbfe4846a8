package org.apache.mxnet.infer.vision

/**
 * What one of transformers' image processors does where its `preprocessor_config.json` is silent.
 *
 * @param sideIsShortEdge whether a `size` of one number is the short edge, and not the side of a square
 * @param cropFraction    ConvNeXt's `crop_pct`
 * @param patch           what a size that follows the photo's proportions is a multiple of
 * @param form            how it decodes a detector's outputs
 */
private[infer] final case class ImageProcessor(
    sizing: Option[Sizing] = None,
    sideIsShortEdge: Boolean = false,
    longestEdge: Option[Int] = None,
    crops: Boolean = false,
    cropSize: Option[Size] = None,
    cropFraction: Option[Double] = None,
    filter: Filter = Filter.PillowBilinear,
    normalises: Boolean = true,
    statistics: Option[(Vector[Double], Vector[Double])] = None,
    flipsChannels: Boolean = false,
    patch: Int = 1,
    form: Option[DetectorForm] = None
) {

  /** Whether it gives its models inputs of the photo's own proportions. */
  def takesAnyShape: Boolean = longestEdge.isDefined
}

private[infer] object ImageProcessor {
  private val Halves = Some((Vector.fill(3)(0.5), Vector.fill(3)(0.5)))
  private val ImageNet = Some((Vector(0.485, 0.456, 0.406), Vector(0.229, 0.224, 0.225)))
  private val OpenAi =
    Some((Vector(0.48145466, 0.4578275, 0.40821073), Vector(0.26862954, 0.26130258, 0.27577711)))

  private def square(side: Int) = Some(Sizing.Exactly(Size(side, side)))

  private def cropping(shortEdge: Int, crop: Int) = ImageProcessor(
    Some(Sizing.ShortEdge(shortEdge, None)),
    sideIsShortEdge = true,
    crops = true,
    cropSize = Some(Size(crop, crop)),
    filter = Filter.PillowBicubic,
    statistics = Halves
  )

  private val Vit = ImageProcessor(square(224), statistics = Halves)
  private val Beit = Vit.copy(filter = Filter.PillowBicubic, cropSize = Some(Size(224, 224)))
  private val Clip = cropping(224, 224).copy(statistics = OpenAi)
  private val MobileNet = cropping(256, 224).copy(filter = Filter.PillowBilinear)
  private val Detr = ImageProcessor(
    Some(Sizing.ShortEdge(800, Some(1333))),
    sideIsShortEdge = true,
    longestEdge = Some(1333),
    statistics = ImageNet,
    form = Some(QueryForm.Detr)
  )
  private val DeformableDetr = Detr.copy(form = Some(QueryForm.DeformableDetr))

  /** By the class's name, less `ImageProcessor` or `FeatureExtractor`. */
  val Known: Map[String, ImageProcessor] = Map(
    "ViT" -> Vit,
    "DeiT" -> Beit.copy(sizing = square(256), crops = true),
    "Beit" -> Beit,
    "Siglip" -> Vit.copy(filter = Filter.PillowBicubic, sideIsShortEdge = true),
    "ConvNext" -> cropping(384, 384).copy(crops = false, cropSize = None, cropFraction = Some(224.0 / 256)),
    "CLIP" -> Clip,
    "Bit" -> Clip,
    "MobileNetV1" -> MobileNet,
    "MobileNetV2" -> MobileNet,
    "MobileViT" -> cropping(224, 256).copy(normalises = false, flipsChannels = true),
    "Detr" -> Detr,
    "Yolos" -> Detr.copy(patch = 16),
    "ConditionalDetr" -> DeformableDetr,
    "DeformableDetr" -> DeformableDetr,
    "RTDetr" -> ImageProcessor(
      square(640),
      sideIsShortEdge = true,
      normalises = false,
      statistics = ImageNet,
      form = Some(QueryForm.RtDetr)
    )
  )

  /** The kind that transformers takes for a `model_type`, where no file names one. */
  val OfModelType: Map[String, String] = Seq(
    "ViT" -> Seq("vit", "swin", "swinv2"),
    "DeiT" -> Seq("deit"),
    "Beit" -> Seq("beit"),
    "ConvNext" -> Seq("convnext", "convnextv2", "regnet", "resnet"),
    "Bit" -> Seq("bit", "dinov2"),
    "MobileNetV1" -> Seq("mobilenet_v1"),
    "MobileNetV2" -> Seq("mobilenet_v2"),
    "MobileViT" -> Seq("mobilevit"),
    "Detr" -> Seq("detr", "table-transformer"),
    "Yolos" -> Seq("yolos"),
    "ConditionalDetr" -> Seq("conditional_detr"),
    "DeformableDetr" -> Seq("deformable_detr", "lw_detr"),
    "RTDetr" -> Seq("rt_detr", "rt_detr_v2", "d_fine", "deimv2")
  ).flatMap { case (kind, modelTypes) => modelTypes.map(_ -> kind) }.toMap

  def formOf(kind: String): Option[DetectorForm] = Known.get(kind).flatMap(_.form)

  def kindOf(className: String): String =
    className.replaceFirst("(ImageProcessor(Fast|Pil)?|FeatureExtractor)$", "")
}
