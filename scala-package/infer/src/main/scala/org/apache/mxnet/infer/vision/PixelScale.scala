package org.apache.mxnet.infer.vision

/** A model's input is `(pixel - mean) / std`, for pixels from 0 to 255. Both list red, green and blue. */
private[infer] final case class PixelScale(mean: Vector[Float], std: Vector[Float]) {

  /** Whether it was meant for pixels from 0 to 1: no model wants them enlarged beyond 255. */
  def isForFractions: Boolean = std.forall(_ < 1) || std.forall(_ == 1) && mean.forall(m => m > 0 && m < 1)

  def isGrey: Boolean = mean.distinct.size == 1 && std.distinct.size == 1

  override def toString: String = s"mean ${mean.mkString(",")} and std ${std.mkString(",")}"
}

private[infer] object PixelScale {
  val Raw: PixelScale = PixelScale(Vector.fill(3)(0f), Vector.fill(3)(1f))

  val Fractions: PixelScale = Raw.copy(std = Vector.fill(3)(255f))

  val ImageNet: PixelScale =
    PixelScale(Vector(0.485f, 0.456f, 0.406f).map(_ * 255), Vector(0.229f, 0.224f, 0.225f).map(_ * 255))
}
