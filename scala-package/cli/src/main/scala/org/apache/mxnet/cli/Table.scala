package org.apache.mxnet.cli

import java.util.Locale

private[cli] object Table {

  /** Indented lines in which the first `textColumns` are aligned left, and the numbers after them right. */
  def lines(rows: Seq[Seq[String]], textColumns: Int): Seq[String] = {
    val widths = rows.transpose.map(_.map(_.length).max)
    rows.map { row =>
      val cells = row.zip(widths).zipWithIndex.map { case ((cell, width), column) =>
        val padding = " " * (width - cell.length)
        if (column < textColumns) cell + padding else padding + cell
      }
      cells.mkString("  ", "  ", "").stripTrailing
    }
  }

  def counted(count: Int, one: String, many: String): String = s"$count ${if (count == 1) one else many}"

  def decimal(value: Double, digits: Int): String = s"%.${digits}f".formatLocal(Locale.ROOT, value)
}
