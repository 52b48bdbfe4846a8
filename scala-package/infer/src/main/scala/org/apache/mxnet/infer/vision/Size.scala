package org.apache.mxnet.infer.vision

/** A width and height in pixels. */
@SerialVersionUID(1L)
private[mxnet] final case class Size(width: Int, height: Int) {
  def shortEdge: Int = math.min(width, height)

  def longEdge: Int = math.max(width, height)

  /** A size that is upright or wide as this one is. */
  def withEdges(short: Int, long: Int): Size = if (width >= height) Size(long, short) else Size(short, long)

  override def toString: String = s"${width}x$height"
}
