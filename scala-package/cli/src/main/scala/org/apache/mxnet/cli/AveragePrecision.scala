package org.apache.mxnet.cli

import scala.collection.mutable

/** COCO's average precision of one category, over objects of all sizes, as pycocotools defines it. */
private[cli] final class AveragePrecision {
  import AveragePrecision._

  private val outcomes = mutable.ArrayBuffer.empty[Outcome]
  private var objectCount = 0

  /** How many objects there are to find. A crowd is none. */
  def objects: Int = objectCount

  /**
   * Takes one photo, and returns how badly it went at the lowest overlap: the scores of the false detections, and
   * what each object's score lacks of 1.
   *
   * @param found scores and boxes, best first
   */
  def add(found: Seq[(Float, Area)], truths: Seq[Truth]): Double = {
    val (crowds, singles) = truths.toVector.partition(_.isCrowd)
    val taken = Array.fill(Overlaps.size)(mutable.BitSet.empty)
    objectCount += singles.size
    var loss = singles.size.toDouble
    for ((score, area) <- found.take(MaxDetections)) {
      val overlaps = singles.map(truth => share(area, truth.area, area.size + truth.area.size - _)).toArray
      val inCrowd = crowds.foldLeft(0.0)((most, crowd) => most max share(area, crowd.area, _ => area.size))
      var hits = 0
      var ignored = 0
      for (level <- Overlaps.indices) {
        // Of objects that overlap equally, the last is taken.
        val best = overlaps.indices.foldLeft(-1) { (held, at) =>
          val least = if (held < 0) Overlaps(level) else overlaps(held)
          if (overlaps(at) >= least && !taken(level)(at)) at else held
        }
        if (best >= 0) {
          taken(level) += best
          hits |= 1 << level
        } else if (inCrowd >= Overlaps(level)) ignored |= 1 << level
      }
      outcomes += Outcome(score, hits, ignored)
      if ((hits & 1) != 0) loss -= score else if ((ignored & 1) == 0) loss += score
    }
    loss
  }

  /** One value for each of the overlaps from 0.5 to 0.95. There must be objects. */
  def byOverlap: IndexedSeq[Double] = {
    val ranked = outcomes.sortWith(_.score > _.score)
    Overlaps.indices.map { level =>
      // The precision at each hit, and then the best from that hit on.
      val precisions = mutable.ArrayBuffer.empty[Double]
      var counted = 0
      for (outcome <- ranked if (outcome.ignored >> level & 1) == 0) {
        counted += 1
        if ((outcome.hits >> level & 1) != 0) precisions += (precisions.size + 1.0) / counted
      }
      for (at <- precisions.size - 2 to 0 by -1) precisions(at) = precisions(at) max precisions(at + 1)
      val sampled = Recalls.map { recall =>
        precisions.indices.find(at => (at + 1.0) / objectCount >= recall).fold(0.0)(precisions(_))
      }
      sampled.sum / Recalls.size
    }
  }
}

private[cli] object AveragePrecision {

  /** For each photo and category. */
  private val MaxDetections = 100

  // Rounded as NumPy's linspace rounds them, which decides the cases that lie on a threshold.
  private val Overlaps = Vector.tabulate(9)(_ * ((0.95 - 0.5) / 9) + 0.5) :+ 0.95
  private val Recalls = Vector.tabulate(101)(_ * 0.01)

  /** A bit for each overlap. */
  private final case class Outcome(score: Float, hits: Int, ignored: Int)

  private def share(found: Area, truth: Area, whole: Double => Double): Double = {
    val shared = found.sharedWith(truth)
    if (shared > 0) shared / whole(shared) else 0.0
  }
}
