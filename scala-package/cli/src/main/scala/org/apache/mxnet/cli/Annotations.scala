package org.apache.mxnet.cli

import java.io.IOException
import java.nio.charset.CharacterCodingException
import java.nio.file.Path

import org.apache.mxnet.infer.Box
import org.apache.mxnet.infer.loading.FileFailure

/** A box as COCO has it, in pixels or in fractions of a photo. */
private[cli] final case class Area(left: Double, top: Double, width: Double, height: Double) {
  def right: Double = left + width

  def bottom: Double = top + height

  def size: Double = width * height

  def sharedWith(other: Area): Double =
    math.max(0.0, math.min(right, other.right) - math.max(left, other.left)) *
      math.max(0.0, math.min(bottom, other.bottom) - math.max(top, other.top))

  /** From fractions, with the digits that COCO output has, so that scoring that gives what `eval` gives. */
  def inPixels(photo: (Int, Int)): Area = {
    import Area.rounded
    Area(
      rounded(left * photo._1),
      rounded(top * photo._2),
      rounded(width * photo._1),
      rounded(height * photo._2)
    )
  }

  def inFractions(photo: (Int, Int)): Area =
    Area(left / photo._1, top / photo._2, width / photo._1, height / photo._2)
}

private[cli] object Area {
  def of(box: Box): Area = Area(
    box.xmin.toDouble,
    box.ymin.toDouble,
    math.max(0.0, box.xmax.toDouble - box.xmin),
    math.max(0.0, box.ymax.toDouble - box.ymin)
  )

  def rounded(value: Double): Double = math.rint(value * 1000) / 1000
}

/** An annotated object, or a crowd of them. `category` is a position in the set's list. */
private[cli] final case class Truth(category: Int, area: Area, isCrowd: Boolean)

/** @param size the width and height that the annotations refer to, if they say */
private[cli] final case class AnnotatedPhoto(photo: FoundPhoto, size: Option[(Int, Int)], truths: Seq[Truth])

/** @param files those that it was read from */
private[cli] final case class Annotations(
    categories: IndexedSeq[String],
    photos: Vector[AnnotatedPhoto],
    areInPixels: Boolean,
    files: Seq[Path]
)

private[cli] object Annotations {
  def refuse(file: Path, reason: String): Nothing =
    throw new IllegalArgumentException(s"cannot read annotations from ${FileNames.text(file)}: $reason")

  def reading[A](file: Path)(read: => A): A =
    try read
    catch {
      case _: CharacterCodingException => refuse(file, "it is not UTF-8 text; save it as UTF-8")
      case failure: IOException => refuse(file, FileFailure.describe(failure))
    }
}
