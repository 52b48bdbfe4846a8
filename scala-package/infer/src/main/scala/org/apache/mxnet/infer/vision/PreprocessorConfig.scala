package org.apache.mxnet.infer.vision

import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.ModelSource.PreprocessorFile
import org.apache.mxnet.infer.loading.{JsonSettings, ModelFolder}

/** What a `preprocessor_config.json` states. One that names no processor may leave parts to the model. */
private[infer] final case class PreprocessorConfig(
    framing: Option[Framing],
    filter: Option[Filter],
    scale: Option[PixelScale],
    flipsChannels: Boolean
)

private[infer] object PreprocessorConfig {
  private val MaxBytes = 1 << 20
  private val MaxSide = 1 << 15

  private val TypeKeys = Seq("image_processor_type", "feature_extractor_type")
  private val ScaleKeys = Seq("do_rescale", "rescale_factor", "do_normalize", "image_mean", "image_std")
  private val FrameKeys = Seq("do_resize", "size", "max_size", "default_to_square", "resample") ++
    Seq("do_center_crop", "crop_size", "crop_pct", "pad_size")

  /** These concern annotations, batches or Python's objects, and change no pixel of a single photo. */
  private val IdleKeys = Seq("do_convert_rgb", "do_pad", "pad_and_return_pixel_mask", "format") ++
    Seq("do_convert_annotations", "do_reduce_labels", "reduce_labels", "return_segmentation_masks") ++
    Seq("data_format", "input_data_format", "device", "return_tensors", "disable_grouping") ++
    Seq("processor_class", "transformers_version")
  private val KnownKeys = (TypeKeys ++ ScaleKeys ++ FrameKeys ++ IdleKeys).toSet + "do_flip_channel_order"

  /** By the numbers of Pillow's `Resampling`. */
  private val Filters = Map(
    0.0 -> Filter.PillowNearest,
    1.0 -> Filter.PillowLanczos,
    2.0 -> Filter.PillowBilinear,
    3.0 -> Filter.PillowBicubic
  )

  /** @param usualKind the kind of processor that a file stands for if it names none */
  def find(folder: ModelFolder, usualKind: Option[String]): Option[PreprocessorConfig] =
    read(folder)((json, refuse) => new Reader(json, usualKind, refuse).config)

  /** The kind of processor that the file names, whether or not remx can follow the rest. */
  def kindIn(folder: ModelFolder): Option[String] =
    read(folder)((json, _) => TypeKeys.flatMap(json.text(_)).headOption).flatten.map(ImageProcessor.kindOf)

  private def read[A](folder: ModelFolder)(use: (JsonSettings, String => Nothing) => A): Option[A] =
    folder.find(PreprocessorFile, MaxBytes).map { json =>
      def refuse(reason: String): Nothing = throw new MXNetError(
        s"cannot follow ${folder.describe(PreprocessorFile)}: $reason. It is not read if withSize (--size), " +
          "withMean (--mean) and withStd (--std) are all given"
      )
      if (json.length > MaxBytes) refuse(s"it is longer than the limit of $MaxBytes bytes")
      use(JsonSettings.parse(json, refuse), refuse)
    }

  private final class Reader(json: JsonSettings, usualKind: Option[String], refuse: String => Nothing) {
    private val named: Option[ImageProcessor] = {
      val className = TypeKeys.flatMap(json.text(_)).headOption
      className.map(ImageProcessor.kindOf).orElse(usualKind).map { kind =>
        ImageProcessor.Known.getOrElse(
          kind,
          refuse(
            s"the processor ${className.getOrElse(kind)} is not one that remx knows " +
              ImageProcessor.Known.keys.toVector.sorted.mkString("(", ", ", ")")
          )
        )
      }
    }

    /** A file that names no processor does what its keys ask for, and no more. */
    private val defaults = named.getOrElse {
      ImageProcessor(
        sideIsShortEdge = json.has("max_size") || json.has("crop_pct"),
        crops = json.has("crop_size"),
        cropFraction = json.number("crop_pct"),
        normalises = json.has("image_mean") || json.has("image_std")
      )
    }

    def config: PreprocessorConfig = {
      val unknown = json.keysInUse.filterNot(key => KnownKeys(key) || key.startsWith("_"))
      if (unknown.nonEmpty) refuse(s"remx does not support ${unknown.toVector.sorted.mkString(", ")}")
      val framed = if (speaksOf(FrameKeys)) framing else None
      for (padded <- fixedSize("pad_size") if json.flag("do_pad").getOrElse(true))
        if (!framed.contains(Framing.stretched(padded))) refuse(s"remx does not pad to a pad_size of $padded")
      val filter = json.number("resample").map { number =>
        Filters.getOrElse(number, refuse(s"resample is ${number.toInt}; remx has Pillow's filters 0 to 3"))
      }
      PreprocessorConfig(
        framed,
        filter.orElse(framed.map(_ => defaults.filter)),
        Some(scale).filter(_ => speaksOf(ScaleKeys)),
        json.flag("do_flip_channel_order").getOrElse(defaults.flipsChannels)
      )
    }

    /** A processor has a default for each of its keys. */
    private def speaksOf(keys: Seq[String]) = (TypeKeys ++ keys).exists(json.has)

    private def crops = json.flag("do_center_crop").getOrElse(defaults.crops)

    private def framing: Option[Framing] = {
      if (json.has("crop_pct") && defaults.cropFraction.isEmpty)
        refuse("only ConvNext's processor has crop_pct")
      val resizes = json.flag("do_resize").getOrElse(true)
      val resized = if (resizes) sizing.orElse(defaults.sizing).map(inPatches) else Some(Sizing.Unchanged)
      if (resizes && defaults.cropFraction.isDefined) resized.map(convNextFraming)
      else if (!crops) resized.map(Framing.Resized(_))
      else {
        val crop = fixedSize("crop_size").orElse(defaults.cropSize)
        Some(
          Framing.Cropped(
            resized.getOrElse(refuse("it crops, but has no size to resize to, and do_resize is not false")),
            crop.getOrElse(refuse("do_center_crop is true, but there is no crop_size"))
          )
        )
      }
    }

    private def inPatches(sizing: Sizing): Sizing = sizing match {
      case _: Sizing.ShortEdge if defaults.patch > 1 => Sizing.InPatches(sizing, defaults.patch)
      case _ => sizing
    }

    private def convNextFraming(sizing: Sizing): Framing = {
      val fraction = json.number("crop_pct").orElse(defaults.cropFraction).filter(f => f >= 0.01 && f <= 1)
      if (crops) refuse("remx does not support do_center_crop beside crop_pct")
      (sizing, fraction) match {
        case (_, None) => refuse("crop_pct must lie between 0.01 and 1")
        case (Sizing.ShortEdge(edge, None), _) if edge >= 384 => Framing.stretched(Size(edge, edge))
        case (Sizing.ShortEdge(edge, None), Some(kept)) =>
          Framing.Cropped(Sizing.ShortEdge((edge / kept).toInt, None), Size(edge, edge))
        case _ => refuse("crop_pct needs a size that has only shortest_edge")
      }
    }

    private def sizing: Option[Sizing] = json.keysOf("size").toVector.sorted match {
      case Vector("shortest_edge") => Some(Sizing.ShortEdge(side("size.shortest_edge"), None))
      case Vector("longest_edge", "shortest_edge") =>
        Some(Sizing.ShortEdge(side("size.shortest_edge"), Some(side("size.longest_edge"))))
      case Vector("max_height", "max_width") =>
        Some(new Sizing.Within(Size(side("size.max_width"), side("size.max_height")), math.floor))
      case Vector() if json.numbers("size").exists(_.size == 1) && sideIsShortEdge =>
        val longest = if (json.has("max_size")) Some(side("max_size")) else defaults.longestEdge
        Some(Sizing.ShortEdge(side("size"), longest))
      case _ => fixedSize("size").map(Sizing.Exactly(_))
    }

    private def sideIsShortEdge = json.flag("default_to_square").map(!_).getOrElse {
      if (named.isEmpty && crops)
        refuse("size may be a square's side or the short edge: give it as height and width, or shortest_edge")
      defaults.sideIsShortEdge
    }

    /** A side, a list of height and width, or an object of those. */
    private def fixedSize(key: String): Option[Size] = json.keysOf(key).toVector.sorted match {
      case Vector("height", "width") => Some(Size(side(s"$key.width"), side(s"$key.height")))
      case Vector() =>
        json.numbers(key).map(_.map(pixels(key, _))).map {
          case Vector(both) => Size(both, both)
          case Vector(height, width) => Size(width, height)
          case more => refuse(s"$key has ${more.size} numbers, not a height and a width")
        }
      case keys => refuse(s"remx does not support a $key of ${keys.mkString(" and ")}")
    }

    private def side(path: String): Int = pixels(path, json.number(path).getOrElse(0))

    private def pixels(path: String, number: Double): Int =
      if (number.isWhole && number >= 1 && number <= MaxSide) number.toInt
      else refuse(s"$path must be a whole number from 1 to $MaxSide, but is $number")

    private def scale: PixelScale = {
      val rescales = json.flag("do_rescale").getOrElse(true)
      val factor = if (rescales) json.number("rescale_factor").getOrElse(1.0 / 255) else 1.0
      val normalises = json.flag("do_normalize").getOrElse(defaults.normalises)
      def levels(key: String, neutral: Double, usual: Option[Vector[Double]]): Vector[Float] = {
        val values = if (normalises) json.numbers(key).orElse(usual) else Some(Vector(neutral))
        values.getOrElse(refuse(s"it normalises, but has no $key")).map(v => (v / factor).toFloat) match {
          case Vector(all) => Vector.fill(3)(all)
          case each @ Vector(_, _, _) => each
          case other => refuse(s"$key has ${other.size} numbers, not 1 or 3")
        }
      }
      if (factor <= 0) refuse(s"rescale_factor must be positive, but is $factor")
      val mean = levels("image_mean", 0, defaults.statistics.map(_._1))
      val std = levels("image_std", 1, defaults.statistics.map(_._2))
      if (!std.forall(value => value > 0 && !value.isInfinite)) refuse("image_std must be positive")
      if (mean.exists(_.abs > 256))
        refuse(
          "image_mean lies outside the rescaled pixels: set do_rescale to false if it is on the scale of 255"
        )
      PixelScale(mean, std)
    }
  }
}
