package org.apache.mxnet

import java.awt.image.BufferedImage

import org.apache.mxnet.internal.drawing.StrokeFont

class BoxPainterSuite extends RemxSuite {
  import BoxPainterSuite._

  test("a box is an outline in one colour for each name") {
    val image = canvas()
    val boxes = Array(box(10, 40, 50, 90), box(70, 40, 110, 90), box(130, 40, 170, 90))
    Image.drawBoundingBox(image, boxes, Some(Array("cat", "dog", "cat")))
    assertEquals(image.getRGB(10, 70), image.getRGB(170, 70))
    assertEquals(Set(image.getRGB(10, 70), image.getRGB(70, 70), Background).size, 3)
    assertEquals(Seq(8, 12, 30).map(image.getRGB(_, 70)), Seq.fill(3)(Background))
  }

  test("a label stays inside the image, wherever its box is") {
    val ink = inkOf("person 0.98", box(20, 50, 60, 90))
    for (corner <- Seq(box(0, 0, 60, 60), box(190, 5, 199, 60), box(-50, -50, 60, 60)))
      assertEqualsDouble(inkOf("person 0.98", corner), ink, ink / 5)
  }

  test("each printable character, and each accented letter, has its own glyph") {
    val glyphs = (('!' to '~') ++ "éèêëçñåšÉ").map { character =>
      assert(StrokeFont.covers(character.toString), character)
      val image = canvas()
      Image.drawBoundingBox(image, Array(box(20, 60, 60, 90)), Some(Array(character.toString)))
      image.getRGB(15, 35, 30, 30, null, 0, 30).toSeq
    }
    assertEquals(glyphs.distinct.size, glyphs.size)
  }

  test("Latin labels are drawn without starting the JDK's font system") {
    val log = ChildJvm.run(BoxPainterSuite, Seq("-Djava.awt.headless=true", "-verbose:class"))
    assert(log.contains("the label is drawn") && log.contains("java.awt.image.BufferedImage"))
    assertEquals(log.linesIterator.filter(_.contains("FontManager")).toList, Nil)
  }

  test("a label in another script leaves ink, whatever fonts the host has") {
    assert(inkOf("口罩", box(20, 50, 60, 90)) > 20)
  }

  test("bad arguments are named, and nothing is drawn") {
    val (image, one) = (canvas(), box(10, 10, 50, 50))
    def refusal(draw: => Unit) = intercept[IllegalArgumentException](draw).getMessage
    assert(refusal(Image.drawBoundingBox(image, Array(one, one - "ymax"))).contains("box 1 has no ymax"))
    assert(refusal(Image.drawBoundingBox(image, Array(one), Some(Array("a", "b")))).contains("2 names"))
    assert(refusal(Image.drawBoundingBox(image, Array(one), transparency = Some(2f))).contains("not 2.0"))
    assertEquals(image.getRGB(10, 30), Background)
  }
}

object BoxPainterSuite {
  val Background = 0xffffffff

  def canvas(): BufferedImage = {
    val image = new BufferedImage(200, 100, BufferedImage.TYPE_INT_RGB)
    image.setRGB(0, 0, 200, 100, Array.fill(200 * 100)(Background), 0, 200)
    image
  }

  def box(xmin: Int, ymin: Int, xmax: Int, ymax: Int): Map[String, Int] =
    Map("xmin" -> xmin, "ymin" -> ymin, "xmax" -> xmax, "ymax" -> ymax)

  /** The area that the text covers. Only text is dark. */
  def inkOf(label: String, box: Map[String, Int]): Double = {
    val image = canvas()
    Image.drawBoundingBox(image, Array(box), Some(Array(label)))
    val brightness =
      image.getRGB(0, 0, 200, 100, null, 0, 200).map(rgb => Seq(16, 8, 0).map(rgb >> _ & 0xff).max)
    brightness.map(255 - _).sum / 255.0
  }

  def main(args: Array[String]): Unit =
    if (inkOf("café 0.98", box(20, 50, 60, 90)) > 20) println("the label is drawn")
}
