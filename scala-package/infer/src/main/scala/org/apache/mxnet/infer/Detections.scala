package org.apache.mxnet.infer

import java.awt.Rectangle
import java.awt.image.BufferedImage
import java.beans.ConstructorProperties
import java.util.Locale

import scala.beans.BeanProperty
import scala.collection.immutable

import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.internal.drawing.{BoxPainter, LabelledBox}

/** A box in fractions of the upright photo, from (0, 0) at the top left to (1, 1). */
final case class Box @ConstructorProperties(Array("xmin", "ymin", "xmax", "ymax")) (
    @BeanProperty xmin: Float,
    @BeanProperty ymin: Float,
    @BeanProperty xmax: Float,
    @BeanProperty ymax: Float
) {

  /** This box in a photo of `width` by `height` pixels. */
  def toPixels(width: Int, height: Int): Rectangle = {
    val left = math.round(xmin * width)
    val top = math.round(ymin * height)
    new Rectangle(left, top, math.round(xmax * width) - left, math.round(ymax * height) - top)
  }
}

/** One object in a photo. Like its box, it is a Java bean. */
final case class Detection @ConstructorProperties(Array("label", "classId", "score", "box")) (
    @BeanProperty label: String,
    @BeanProperty classId: Int,
    @BeanProperty score: Float,
    @BeanProperty box: Box
)

/**
 * The objects in one photo, best score first. They hold no native memory.
 *
 * @param width  the width of the upright photo, in pixels
 * @param height its height
 */
@SerialVersionUID(1L)
final class Detections private[mxnet] (
    found: Vector[Detection],
    @BeanProperty val width: Int,
    @BeanProperty val height: Int
) extends immutable.IndexedSeq[Detection]
    with Serializable {
  def apply(index: Int): Detection = found(index)

  def length: Int = found.length

  /** The detections as an unmodifiable list, for Java. */
  def asList: java.util.List[Detection] = found.asJava

  /** [[asList]], by the name that libraries for beans look for. */
  def getDetections: java.util.List[Detection] = asList

  /** An upright copy of `photo` with a labelled box around each detection. It needs no display or fonts. */
  def draw(photo: Photo): BufferedImage = {
    val maxPixels = math.max(width.toLong * height, ModelOptions.defaultMaxPixels)
    val canvas = photo.withContent(_.toCanvas(maxPixels))
    BoxPainter.paint(canvas, labelledBoxes(canvas.getWidth, canvas.getHeight))
    canvas
  }

  private[mxnet] def labelledBoxes(canvasWidth: Int, canvasHeight: Int): Seq[LabelledBox] =
    found.map { case Detection(label, classId, score, box) =>
      val area = box.toPixels(canvasWidth, canvasHeight)
      val caption = "%s %.2f".formatLocal(Locale.ROOT, label, score)
      LabelledBox(caption, area.x, area.y, area.x + area.width, area.y + area.height, classId)
    }
}
