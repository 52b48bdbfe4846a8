package org.apache.mxnet.internal.drawing

import java.awt.{
  AlphaComposite,
  BasicStroke,
  Color,
  Dimension,
  Font,
  Graphics2D,
  RenderingHints,
  Shape => Outline
}
import java.awt.font.{FontRenderContext, TextLayout}
import java.awt.geom.{AffineTransform, Rectangle2D}
import java.awt.image.BufferedImage

import scala.util.control.NonFatal

/** A box in pixels. An empty label is not drawn, and equal `colourIndex`es get equal colours. */
private[mxnet] final case class LabelledBox(
    label: String,
    xmin: Int,
    ymin: Int,
    xmax: Int,
    ymax: Int,
    colourIndex: Int
)

/** Draws labelled boxes in place. It needs no display and no system fonts. */
private[mxnet] object BoxPainter {
  private val GoldenRatio: Double = (1 + math.sqrt(5)) / 2

  /** Draws with lines and text sized to suit the image. The first box is the most important. */
  def paint(image: BufferedImage, boxes: scala.collection.Seq[LabelledBox]): Unit =
    paintStrip(image, top = 0, image.getHeight, boxes)

  /** Draws what falls on `strip`, which holds the rows from `top` on of an image that is `height` rows tall. */
  def paintStrip(
      strip: BufferedImage,
      top: Int,
      height: Int,
      boxes: scala.collection.Seq[LabelledBox]
  ): Unit = {
    val image = new Dimension(strip.getWidth, height)
    val graphics = strip.createGraphics()
    graphics.translate(0, -top)
    draw(graphics, image, boxes, lineWidth = math.max(2, side(image) / 300), textScale = 1f, opacity = 1f)
  }

  def paint(
      image: BufferedImage,
      boxes: scala.collection.Seq[LabelledBox],
      lineWidth: Int,
      textScale: Float,
      opacity: Float
  ): Unit =
    draw(
      image.createGraphics(),
      new Dimension(image.getWidth, image.getHeight),
      boxes,
      lineWidth,
      textScale,
      opacity
    )

  private def draw(
      graphics: Graphics2D,
      image: Dimension,
      boxes: scala.collection.Seq[LabelledBox],
      lineWidth: Int,
      textScale: Float,
      opacity: Float
  ): Unit =
    try {
      graphics.setComposite(AlphaComposite.getInstance(AlphaComposite.SRC_OVER, opacity))
      graphics.setStroke(new BasicStroke(lineWidth.toFloat))
      // The first box is the most important, so it is drawn last. No line crosses a label.
      for (box <- boxes.reverseIterator) {
        graphics.setColor(colour(box.colourIndex))
        graphics.draw(area(box))
      }
      graphics.setRenderingHint(RenderingHints.KEY_ANTIALIASING, RenderingHints.VALUE_ANTIALIAS_ON)
      val zoom = textScale * math.max(1.0, side(image) / 600.0)
      for (box <- boxes.reverseIterator if box.label.nonEmpty)
        drawLabel(graphics, image, box, zoom, lineWidth)
    } finally graphics.dispose()

  private def side(image: Dimension): Int = math.max(image.width, image.height)

  private def area(box: LabelledBox): Rectangle2D = {
    val area = new Rectangle2D.Double
    area.setFrameFromDiagonal(box.xmin.toDouble, box.ymin.toDouble, box.xmax.toDouble, box.ymax.toDouble)
    area
  }

  /** Steps of the golden ratio keep any few hues far apart. All are light enough for black text. */
  private def colour(index: Int): Color =
    Color.getHSBColor((index * GoldenRatio % 1 + 0.33).toFloat, 0.6f, 1f)

  /** The label sits on the box's top left corner, moved as far as it must be to stay inside the image. */
  private def drawLabel(
      graphics: Graphics2D,
      image: Dimension,
      box: LabelledBox,
      zoom: Double,
      lineWidth: Int
  ): Unit = {
    val text = outline(box.label)
    val (margin, ascent, descent) = (4 * zoom, 14 * zoom, 5 * zoom)
    val (width, height) = (text.getBounds2D.getMaxX * zoom + 2 * margin, ascent + descent)
    val corner = area(box)
    val left = math.max(0.0, math.min(corner.getX - lineWidth / 2, image.getWidth - width))
    val top = math.max(0.0, math.min(corner.getY, image.getHeight) - height)
    graphics.setColor(colour(box.colourIndex))
    graphics.fill(new Rectangle2D.Double(left, top, width, height).getBounds)
    graphics.setColor(Color.BLACK)
    graphics.fill(
      new AffineTransform(zoom, 0.0, 0.0, zoom, left + margin, top + ascent).createTransformedShape(text)
    )
  }

  private def outline(label: String): Outline =
    if (StrokeFont.covers(label)) StrokeFont.outline(label)
    else systemOutline(label).getOrElse(StrokeFont.outline(label))

  /** Other scripts use the host's fonts where it has them. Without any, the JDK throws assorted errors. */
  private def systemOutline(label: String): Option[Outline] =
    try {
      val font = new Font(Font.SANS_SERIF, Font.PLAIN, (1.4 * StrokeFont.CapHeight).toInt)
      if (font.canDisplayUpTo(label) >= 0) None
      else Some(new TextLayout(label, font, new FontRenderContext(null, true, true)).getOutline(null))
    } catch { case NonFatal(_) | _: LinkageError | _: InternalError => None }
}
