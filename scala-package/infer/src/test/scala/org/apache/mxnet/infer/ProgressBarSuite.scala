package org.apache.mxnet.infer

import java.io.{ByteArrayOutputStream, PrintStream}

import scala.concurrent.duration.Duration

import org.apache.mxnet.internal.closing

class ProgressBarSuite extends InferSpec {
  test("the progress bar redraws one line, and erases it at the end") {
    val shown = new ByteArrayOutputStream
    val out = new PrintStream(shown)
    closing(new ProgressBar("Photos", 10, _.toString, out, redraws = true, patience = Duration.Zero))(
      _.update(5)
    )
    val line = s"Photos [${"#" * 15}${"-" * 15}] 5 of 10"
    assertEquals(shown.toString, s"\r$line\r${" " * line.length}\r")
  }
}
