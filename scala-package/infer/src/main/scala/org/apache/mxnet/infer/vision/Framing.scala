package org.apache.mxnet.infer.vision

/** A rule for the size to which a photo is resized. */
private[infer] trait Sizing {
  def apply(photo: Size): Size

  /** What it makes of the photo that comes out largest, among those of usual proportions. */
  def largest: Size = apply(Size(1333, 800))
}

private[infer] object Sizing {
  final case class Exactly(size: Size) extends Sizing {
    def apply(photo: Size): Size = size
  }

  case object Unchanged extends Sizing {
    def apply(photo: Size): Size = photo
  }

  /** Keeps the proportions. `whole` turns each side into pixels. */
  final class Within(bounds: Size, whole: Double => Double) extends Sizing {
    def apply(photo: Size): Size = {
      val scale = math.min(bounds.width.toDouble / photo.width, bounds.height.toDouble / photo.height)
      Size(whole(photo.width * scale).toInt max 1, whole(photo.height * scale).toInt max 1)
    }

    override def largest: Size = bounds
  }

  /** The smallest size of the photo's proportions that covers `bounds`, rounded as torchvision and timm do. */
  def covering(bounds: Size): Sizing =
    if (bounds.width == bounds.height) ShortEdge(bounds.width, None)
    else { photo =>
      val scale = math.min(photo.width.toDouble / bounds.width, photo.height.toDouble / bounds.height)
      Size(math.rint(photo.width / scale).toInt, math.rint(photo.height / scale).toInt)
    }

  /** Rounds each side down to whole patches. */
  final case class InPatches(sizing: Sizing, patch: Int) extends Sizing {
    def apply(photo: Size): Size = {
      val size = sizing(photo)
      Size((size.width / patch max 1) * patch, (size.height / patch max 1) * patch)
    }
  }

  /** Keeps the proportions, and rounds as transformers does. */
  final case class ShortEdge(edge: Int, longestEdge: Option[Int]) extends Sizing {
    def apply(photo: Size): Size = {
      val (short, long) = (photo.shortEdge.toDouble, photo.longEdge.toDouble)
      val exact = longestEdge.filter(long / short * edge > _).fold(edge.toDouble)(_ * short / long)
      if (math.rint(exact) == short) photo
      else photo.withEdges(math.rint(exact).toInt max 1, (exact * long / short).toInt max 1)
    }
  }
}

/** Where a resized photo lies in an input. What it leaves bare gets the grey level `border`. */
private[infer] final case class Placement(size: Size, left: Int, top: Int, border: Int)

/** How a photo of any size becomes a model's input. */
private[infer] sealed abstract class Framing {
  def inputFor(photo: Size): Size

  def largestInput: Size

  /** The input's size, unless that depends on the photo. */
  def fixedInput: Option[Size] = this match {
    case Framing.Resized(Sizing.Exactly(_) | Sizing.InPatches(Sizing.Exactly(_), _)) => Some(largestInput)
    case _: Framing.Fixed | Framing.Bordered(_, _, None) => Some(largestInput)
    case _ => None
  }

  /** None if the engine fits the whole photo to the input. */
  def placementOf(photo: Size): Option[Placement] = None
}

private[infer] object Framing {
  final case class Resized(sizing: Sizing) extends Framing {
    def inputFor(photo: Size): Size = sizing(photo)

    def largestInput: Size = sizing.largest
  }

  sealed abstract class Fixed(input: Size) extends Framing {
    def inputFor(photo: Size): Size = input

    def largestInput: Size = input
  }

  /** The centre of the resized photo. `whole` rounds half of the excess: down in transformers. */
  final case class Cropped(sizing: Sizing, crop: Size, whole: Double => Double = math.floor)
      extends Fixed(crop) {
    override def placementOf(photo: Size): Option[Placement] = {
      val resized = sizing(photo)
      def start(side: Int, kept: Int) = -whole((side - kept) / 2.0).toInt
      Some(
        Placement(resized, start(resized.width, crop.width), start(resized.height, crop.height), border = 0)
      )
    }
  }

  /** The whole photo, in the centre of a border of the mean colour. */
  final case class Letterboxed(size: Size) extends Fixed(size)

  /**
   * The whole photo, in the centre of a border of one grey `level`. With a `stride`, the input is smaller than
   * `bounds` by as many strides as the photo leaves bare.
   */
  final case class Bordered(bounds: Size, level: Int, stride: Option[Int]) extends Framing {
    private val sizing = new Sizing.Within(bounds, math.rint)

    def inputFor(photo: Size): Size = stride.fold(bounds) { step =>
      val size = sizing(photo)
      Size(
        size.width + (bounds.width - size.width) % step,
        size.height + (bounds.height - size.height) % step
      )
    }

    def largestInput: Size = bounds

    override def placementOf(photo: Size): Option[Placement] = {
      val (size, input) = (sizing(photo), inputFor(photo))
      Some(Placement(size, (input.width - size.width) / 2, (input.height - size.height) / 2, level))
    }
  }

  /** torchvision rounds a cut to the nearest even pixel, and a border down. */
  def croppedAsTorchvision(sizing: Sizing, crop: Size): Framing =
    Cropped(sizing, crop, half => if (half < 0) math.ceil(half) else math.rint(half))

  def stretched(size: Size): Framing = Resized(Sizing.Exactly(size))
}

/** A way of resampling, by the engine's name for it. */
private[infer] final case class Filter(name: String)

private[infer] object Filter {
  val OpenCvLinear: Filter = Filter("opencv-linear")
  val OpenCvFixedPoint: Filter = Filter("opencv-fixed-point")
  val PillowNearest: Filter = Filter("pillow-nearest")
  val PillowBilinear: Filter = Filter("pillow-bilinear")
  val PillowBicubic: Filter = Filter("pillow-bicubic")
  val PillowLanczos: Filter = Filter("pillow-lanczos")
}
