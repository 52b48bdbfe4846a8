package org.apache.mxnet.internal.drawing

import java.awt.{BasicStroke, Shape => Outline}
import java.awt.geom.{AffineTransform, Path2D}
import java.text.Normalizer

import scala.io.Source

/**
 * A Latin font of plain pen strokes. Java's own text needs fontconfig and font files, which servers lack.
 *
 * Each line of `stroke-font.txt` is a character, a space, and strokes separated by `;`. A stroke lists
 * points `x,y`, with y upward from the baseline. `~` marks the control point of a quadratic curve, and two
 * of them in a row meet halfway. An accent is drawn about the top centre of its letter.
 */
private[mxnet] object StrokeFont {
  val CapHeight: Double = 10

  private val LowerCaseHeight: Double = 7
  private val LetterGap: Double = 2.7
  private val SpaceWidth: Double = 3.5
  private val Unknown: Int = 0xfffd
  private val Pen: BasicStroke = new BasicStroke(1.35f, BasicStroke.CAP_ROUND, BasicStroke.JOIN_ROUND)

  private val glyphs: Map[Int, Path2D] = {
    val source = Source.fromURL(getClass.getResource("stroke-font.txt"), "UTF-8")
    try source.getLines().map(line => line.codePointAt(0) -> parseGlyph(line.drop(2))).toMap
    finally source.close()
  }

  def covers(text: String): Boolean = characters(text).forall(c => glyphs.contains(c) || isBlank(c))

  /** The text's outline, starting at the origin on its baseline, with y downward. */
  def outline(text: String): Outline = {
    val strokes = new Path2D.Double
    var (left, letterCentre, letterTop) = (0.0, 0.0, 0.0)
    def place(glyph: Path2D, x: Double, y: Double): Unit =
      strokes.append(glyph.getPathIterator(new AffineTransform(1.0, 0.0, 0.0, -1.0, x, -y)), false)

    characters(text).foreach { character =>
      if (isBlank(character)) left += SpaceWidth
      else if (Character.getType(character) == Character.NON_SPACING_MARK)
        glyphs.get(character).foreach(place(_, letterCentre, letterTop))
      else {
        val glyph = glyphs.getOrElse(character, glyphs(Unknown))
        val width = glyph.getBounds2D.getWidth
        place(glyph, left, 0)
        letterCentre = left + width / 2
        letterTop = if (Character.isUpperCase(character)) CapHeight else LowerCaseHeight
        left += width + LetterGap
      }
    }
    Pen.createStrokedShape(strokes)
  }

  private def characters(text: String): Array[Int] =
    Normalizer.normalize(text, Normalizer.Form.NFKD).codePoints.toArray

  private def isBlank(character: Int): Boolean = Character.isWhitespace(character)

  private final class Point(text: String) {
    val isControl: Boolean = text.startsWith("~")
    val x: Double = text.stripPrefix("~").takeWhile(_ != ',').toDouble
    val y: Double = text.drop(text.indexOf(',') + 1).toDouble
  }

  private def parseGlyph(strokes: String): Path2D = {
    val path = new Path2D.Double
    for (stroke <- strokes.split(';')) {
      val points = stroke.split(' ').map(new Point(_))
      path.moveTo(points.head.x, points.head.y)
      for ((from, to) <- points.zip(points.tail)) {
        if (from.isControl && to.isControl)
          path.quadTo(from.x, from.y, (from.x + to.x) / 2, (from.y + to.y) / 2)
        else if (from.isControl) path.quadTo(from.x, from.y, to.x, to.y)
        else if (!to.isControl) path.lineTo(to.x, to.y)
      }
    }
    path
  }
}
