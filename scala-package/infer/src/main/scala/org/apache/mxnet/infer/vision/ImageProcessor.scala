package org.apache.mxnet.infer.vision

/**
 * What one of transformers' image processors does where its `preprocessor_config.json` is silent.
 *
 * @param sideIsShortEdge whether a `size` of one number is the short edge, and not the side of a square
 * @param cropFraction    ConvNeXt's `crop_pct`
 */
private[vision] final case class ImageProcessor(
    sizing: Option[Sizing] = None,
    sideIsShortEdge: Boolean = false,
    longestEdge: Option[Int] = None,
    crops: Boolean = false,
    cropSize: Option[Size] = None,
    cropFraction: Option[Double] = None,
    filter: Filter = Filter.PillowBilinear,
    normalises: Boolean = true,
    statistics: Option[(Vector[Double], Vector[Double])] = None,
    flipsChannels: Boolean = false
)

private[vision] object ImageProcessor {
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
    statistics = ImageNet
  )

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
    "ConditionalDetr" -> Detr,
    "DeformableDetr" -> Detr,
    "RTDetr" -> ImageProcessor(square(640), sideIsShortEdge = true, normalises = false, statistics = ImageNet)
  )

  def kindOf(className: String): String =
    className.replaceFirst("(ImageProcessor(Fast|Pil)?|FeatureExtractor)$", "")
}
