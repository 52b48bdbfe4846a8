package org.apache.mxnet.internal.data

import java.util.SplittableRandom

import org.apache.mxnet.MXNetError

/** MXNet's default augmentations, in its order: resize, warp, pad, crop to `width` by `height`, change the colours. */
private[data] final class Augmenter(options: Options, width: Int, height: Int) {
  import Augmenter._

  private val shorterSide = options.int("resize", Some(-1))
  private val method = options.int("inter_method", Some(1))
  private val fill = options.int("fill_value", Some(255), least = 0)
  private val border = options.int("pad", Some(0), least = 0)

  private val maxAngle = options.int("max_rotate_angle", Some(0), least = 0)
  private val angles: Vector[Int] = options.text("rotate_list") match {
    case Some(list) =>
      options.check(
        list.matches(""" *-?\d{1,9} *(, *-?\d{1,9} *)*"""),
        s"rotate_list is '$list', not angles such as 0,90"
      )
      list.split(',').toVector.map(_.trim.toInt)
    case None => Vector(options.int("rotate", Some(-1))).filter(_ > 0)
  }
  private val shear = options.number("max_shear_ratio", 0)
  private val scales = bounds("random_scale", 1, 1)
  private val sides = bounds("img_size", 0, 1e10f)
  private val ratios = {
    val max = options.number("max_aspect_ratio", 0)
    options.number("min_aspect_ratio").fold(Bounds(1 - max, 1 + max))(Bounds(_, max))
  }

  private val cropsAnywhere = options.flag("rand_crop", default = false)
  private val cropsAnyArea = options.flag("random_resized_crop", default = false)
  private val areas = bounds("random_area", 1, 1)
  private val minCrop = options.int("min_crop_size", Some(-1))
  private val maxCrop = options.int("max_crop_size", Some(-1))
  private val cropsSquares = minCrop != -1 || maxCrop != -1

  private val colours = new ColourJitter(options)

  options.check(options.text("aug_seq").forall(_ == "aug_default"), "aug_seq must be aug_default")
  options.check(
    method >= 0 && method <= 4 || method == Fitting || method == AnyFilter,
    s"inter_method is $method, not 0 to 4, 9 or 10"
  )
  options.check(fill <= 255, s"fill_value is $fill, not 0 to 255")
  options.check(shorterSide == -1 || shorterSide > 0, s"resize is $shorterSide, not -1 or a length")
  options.check(
    ratios.min >= 0 && ratios.min <= ratios.max,
    s"the aspect ratio cannot be from ${ratios.min} to ${ratios.max}"
  )
  options.check(
    !cropsSquares || minCrop > 0 && minCrop <= maxCrop,
    s"a crop's side cannot be from $minCrop to $maxCrop"
  )
  options.check(
    !cropsAnyArea || scales.isOne && !cropsSquares && !cropsAnywhere,
    "random_resized_crop rules out rand_crop, min_crop_size, max_crop_size, min_random_scale and max_random_scale"
  )

  private val warps =
    maxAngle > 0 || angles.nonEmpty || shear > 0 || !scales.isOne || !cropsAnyArea && !ratios.isOne ||
      sides != Bounds(0, 1e10f)

  def apply(photo: Picture, random: SplittableRandom): Picture = {
    var picture = photo
    if (shorterSide > 0) {
      def scaled(side: Int) =
        (side.toLong * shorterSide / math.min(photo.width, photo.height)).min(Int.MaxValue).toInt
      picture = resized(picture, scaled(photo.width), scaled(photo.height), random)
    }
    if (warps) picture = warped(picture, random)
    if (border > 0) picture = picture.padded(border, fill)
    val region =
      if (cropsAnyArea) anyArea(picture, random)
      else if (cropsSquares) Some(square(picture, random))
      else None
    colours(region.fold(window(picture, random))(resized(_, width, height, random)), random)
  }

  private def warped(picture: Picture, random: SplittableRandom): Picture = {
    val slant = within(shear, random)
    val degrees =
      if (angles.isEmpty) random.nextInt(-maxAngle, maxAngle + 1) else angles(random.nextInt(angles.length))
    val (cos, sin) = (math.cos(degrees.toDouble.toRadians), math.sin(degrees.toDouble.toRadians))
    val (scale, ratio) = if (cropsAnyArea) (1.0, 1.0) else (scales.draw(random), ratios.draw(random))
    val across = 2 * scale / (1 + ratio)
    val down = ratio * across
    val (xx, xy, yx, yy) =
      (across * cos - slant * sin * down, across * sin + slant * cos * down, -sin * down, cos * down)
    def side(former: Int): Float = (scale.toFloat * former).min(sides.max).max(sides.min)
    val (toWidth, toHeight) = (side(picture.width), side(picture.height))
    val dx = (toWidth - xx * picture.width - xy * picture.height) / 2
    val dy = (toHeight - yx * picture.width - yy * picture.height) / 2
    val filter = filterFor(picture, toWidth.toInt, toHeight.toInt, random)
    picture.warped(Picture.Affine(xx, xy, dx, yx, yy, dy), toWidth.toInt, toHeight.toInt, filter, fill)
  }

  /** A region of random area and aspect ratio, unless ten in a row do not fit. */
  private def anyArea(picture: Picture, random: SplittableRandom): Option[Picture] = {
    def sidesOfOne(): (Int, Int) = {
      val (area, ratio) = (areas.draw(random) * picture.width * picture.height, ratios.draw(random))
      val drawn = (math.sqrt(area * ratio).round.toInt, math.sqrt(area / ratio).round.toInt)
      if (random.nextBoolean()) drawn.swap else drawn
    }
    Iterator.fill(if (areas.isOne && ratios.isOne) 0 else 10)(sidesOfOne()).collectFirst {
      case (across, down) if across > 0 && across <= picture.width && down > 0 && down <= picture.height =>
        cropped(picture, across, down, anywhere = true, random)
    }
  }

  private def square(picture: Picture, random: SplittableRandom): Picture = {
    if (maxCrop > math.min(picture.width, picture.height))
      throw new MXNetError(
        s"max_crop_size is $maxCrop, but the picture is ${picture.width}x${picture.height}"
      )
    val side = random.nextInt(minCrop, maxCrop + 1)
    cropped(picture, side, side, cropsAnywhere, random)
  }

  /** A picture that is too small grows first, and keeps its aspect ratio. */
  private def window(picture: Picture, random: SplittableRandom): Picture = {
    val filter = filterFor(picture, width, height, random)
    val tall =
      if (picture.height >= height) picture
      else picture.resized((height.toFloat / picture.height * picture.width).toInt, height, filter)
    val wide =
      if (tall.width >= width) tall
      else tall.resized(width, (width.toFloat / tall.width * tall.height).toInt, filter)
    cropped(wide, width, height, cropsAnywhere, random)
  }

  private def cropped(
      picture: Picture,
      across: Int,
      down: Int,
      anywhere: Boolean,
      random: SplittableRandom
  ): Picture = {
    def margin(spare: Int) = if (anywhere) random.nextInt(spare + 1) else spare / 2
    picture.cropped(margin(picture.width - across), margin(picture.height - down), across, down)
  }

  private def resized(picture: Picture, toWidth: Int, toHeight: Int, random: SplittableRandom): Picture =
    picture.resized(toWidth, toHeight, filterFor(picture, toWidth, toHeight, random))

  private def filterFor(picture: Picture, toWidth: Int, toHeight: Int, random: SplittableRandom): Int =
    method match {
      case Fitting if toWidth > picture.width && toHeight > picture.height => 2
      case Fitting if toWidth < picture.width && toHeight < picture.height => 3
      case Fitting => 1
      case AnyFilter => random.nextInt(5)
      case stated => stated
    }

  private def bounds(name: String, min: Float, max: Float): Bounds = {
    val stated = Bounds(options.number(s"min_$name", min), options.number(s"max_$name", max))
    options.check(
      stated.min >= 0 && stated.min <= stated.max,
      s"min_$name is ${stated.min}, and max_$name ${stated.max}"
    )
    stated
  }
}

private[data] object Augmenter {

  /** The values of `inter_method` that are no filter: cubic to grow and area to shrink, and any at random. */
  private val Fitting = 9
  private val AnyFilter = 10

  private final case class Bounds(min: Float, max: Float) {
    def isOne: Boolean = min == 1 && max == 1

    def draw(random: SplittableRandom): Double = min + random.nextDouble() * (max - min)
  }

  /** A uniform draw from `-limit` to `limit`. */
  def within(limit: Float, random: SplittableRandom): Double = (2 * random.nextDouble() - 1) * limit
}
