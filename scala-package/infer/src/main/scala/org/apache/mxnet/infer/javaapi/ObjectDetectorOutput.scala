package org.apache.mxnet.infer.javaapi

/**
 * One object in an image. Its corners are fractions of the image.
 *
 * @param args the score, xmin, ymin, xmax and ymax
 */
class ObjectDetectorOutput(className: String, args: Array[Float]) {

  /** The object's label. */
  def getClassName: String = className

  /** The model's score for it. */
  def getProbability: Float = args(0)

  /** The left edge. */
  def getXMin: Float = args(1)

  /** The top edge. */
  def getYMin: Float = args(2)

  /** The right edge. */
  def getXMax: Float = args(3)

  /** The bottom edge. */
  def getYMax: Float = args(4)

  override def toString: String = args.mkString(s"ObjectDetectorOutput($className, ", ", ", ")")
}
