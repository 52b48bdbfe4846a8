package org.apache.mxnet.internal.data

import java.util.SplittableRandom

/** Random changes of brightness, contrast and saturation, of hue, lightness and saturation, and of the lighting. */
private[data] final class ColourJitter(options: Options) {
  private val amounts = Vector("brightness", "contrast", "saturation").map(options.number(_, 0))
  private val shifts = Vector("random_h", "random_l", "random_s").map(options.int(_, Some(0)))
  private val lighting = options.number("pca_noise", 0)

  def apply(photo: Picture, random: SplittableRandom): Picture = {
    var picture = photo
    if (amounts.exists(_ > 0))
      for (kind <- Examples.shuffled(amounts.length, random) if amounts(kind) > 0)
        picture = blended(picture, kind, 1 + Augmenter.within(amounts(kind), random))
    if (shifts.exists(_ != 0)) {
      // The sum of two draws makes extremes rare.
      val drawn =
        shifts.map(limit => (((random.nextDouble() + 4 * random.nextDouble()) / 5 * 2 - 1) * limit).toInt)
      picture = shifted(picture, drawn(0), drawn(1), drawn(2))
    }
    if (lighting > 0 && picture.channels == 3) {
      val normal = new java.util.Random(random.nextLong())
      val strengths = ColourJitter.Eigenvalues.map(_ * lighting * normal.nextGaussian())
      val addends =
        ColourJitter.Eigenvectors.map(_.zip(strengths).map { case (share, strength) => share * strength }.sum)
      picture = picture.mapped((i, level) => level + addends(i % 3))
    }
    picture
  }

  /** Scales each value's distance from black, from the picture's mean grey, or from its pixel's grey. */
  private def blended(picture: Picture, kind: Int, factor: Double): Picture = kind match {
    case 0 => picture.mapped((_, level) => factor * level)
    case 1 =>
      val area = picture.width * picture.height
      val mean = (0 until area).foldLeft(0.0)(_ + picture.luma(_)) / area
      picture.mapped((_, level) => mean + factor * (level - mean))
    case _ => picture.mapped((i, level) => factor * level + (1 - factor) * picture.luma(i / picture.channels))
  }

  /** Adds to each pixel's hue, from 0 to 180, and to its lightness and saturation, from 0 to 255. */
  private def shifted(picture: Picture, hueShift: Int, lightShift: Int, saturationShift: Int): Picture =
    if (picture.channels == 1) picture.mapped((_, level) => (level + lightShift).toDouble)
    else {
      val (source, result) = (picture.pixels, new Array[Byte](picture.pixels.length))
      def limited(value: Double, most: Double) = math.max(0, math.min(most, value))
      for (at <- 0 until source.length by 3) {
        val red = source(at) & 0xff
        val green = source(at + 1) & 0xff
        val blue = source(at + 2) & 0xff
        val max = math.max(red, math.max(green, blue))
        val min = math.min(red, math.min(green, blue))
        val span = (max - min).toDouble
        val sixths =
          if (span == 0) 0.0
          else if (max == red) ((green - blue) / span + 6) % 6
          else if (max == green) (blue - red) / span + 2
          else (red - green) / span + 4
        val former = if (span == 0) 0.0 else 255 * span / (255 - math.abs(max + min - 255))
        val twelfths = limited(30 * sixths + hueShift, 180) / 15
        val light = limited((max + min) / 2.0 + lightShift, 255)
        val reach = limited(former + saturationShift, 255) / 255 * math.min(light, 255 - light)
        for (channel <- 0 until 3) {
          val angle = (twelfths + 12 - 4 * channel) % 12
          result(at + channel) =
            Picture.level(light - reach * math.max(-1, math.min(1, math.min(angle - 3, 9 - angle))))
        }
      }
      new Picture(picture.width, picture.height, 3, result)
    }
}

private object ColourJitter {

  /** The principal components of ImageNet's colours. Each row of the vectors is for one of red, green and blue. */
  private val Eigenvalues = Array(55.46, 4.794, 1.148)
  private val Eigenvectors =
    Array(Array(-0.5675, 0.7192, 0.4009), Array(-0.5808, -0.0045, -0.8140), Array(-0.5836, -0.6948, 0.4203))
}
