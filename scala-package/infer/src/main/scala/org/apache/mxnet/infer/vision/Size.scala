package org.apache.mxnet.infer.vision

/** A width and height in pixels. */
@SerialVersionUID(1L)
private[mxnet] final case class Size(width: Int, height: Int) {

  /** The largest size of this one's proportions that fits inside `bounds`. */
  def fittedInto(bounds: Size): Size = {
    val scale = math.min(bounds.width.toDouble / width, bounds.height.toDouble / height)
    Size(math.round(width * scale).toInt max 1, math.round(height * scale).toInt max 1)
  }

  override def toString: String = s"${width}x$height"
}
