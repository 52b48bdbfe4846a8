package org.apache.mxnet.infer

import java.io.PrintStream

import scala.concurrent.duration._

/**
 * Shows how far a long job has come. A job that ends within `patience` shows nothing.
 *
 * @param redraws whether `out` is a terminal, where one line is redrawn; a log gets a line now and then
 */
private[mxnet] final class ProgressBar(
    title: String,
    total: Long,
    describe: Long => String,
    out: PrintStream = System.err,
    redraws: Boolean = System.console != null,
    patience: FiniteDuration = 2.seconds
) extends AutoCloseable {
  private val Cells = 30
  private var nextDrawing = patience.fromNow
  private var shownLength = 0

  def update(done: Long): Unit = if (nextDrawing.isOverdue()) {
    val filled = (Cells * math.min(done, total) / math.max(total, 1)).toInt
    val line = s"$title [${"#" * filled}${"-" * (Cells - filled)}] ${describe(done)} of ${describe(total)}"
    if (redraws) {
      out.print("\r" + line.padTo(shownLength, ' '))
      shownLength = line.length
    } else out.println(line)
    out.flush()
    nextDrawing = (if (redraws) 100.millis else 5.seconds).fromNow
  }

  /** Makes way for other output, until the next update. */
  def erase(): Unit = if (shownLength > 0) {
    out.print(s"\r${" " * shownLength}\r")
    out.flush()
    shownLength = 0
    nextDrawing = Deadline.now
  }

  def close(): Unit = erase()
}
