package org.apache.mxnet.cli

import scala.collection.mutable

/** Counts photos, failures, and each class's objects or best answers. */
private[cli] final class Summary {
  private val byLabel = mutable.Map.empty[String, Long].withDefaultValue(0L)
  private var (photos, failures) = (0, 0)
  private var unit = "photos"

  def add(answer: Answer, hasFailed: Boolean): Unit = {
    photos += 1
    if (hasFailed) failures += 1
    answer match {
      case Answer.Objects(_, _, found) =>
        unit = "objects"
        found.foreach(one => byLabel(one.label) += 1)
      case Answer.Classes(found) => found.headOption.foreach(best => byLabel(best.label) += 1)
      case _ =>
    }
  }

  def hasFailures: Boolean = failures > 0

  def lines: Seq[String] = {
    val rows = byLabel.toVector.sortBy(row => (-row._2, row._1)).map(row => Seq(row._1, row._2.toString))
    Summary.headline(photos, failures) +: (if (rows.isEmpty) Nil
                                           else Table.lines(Seq("class", unit) +: rows, 1))
  }
}

private[cli] object Summary {
  def headline(photos: Int, failures: Int): String = {
    val all = Table.counted(photos, "photo", "photos")
    if (failures == 0) s"$all, no failures" else s"$failures of $all failed"
  }
}
