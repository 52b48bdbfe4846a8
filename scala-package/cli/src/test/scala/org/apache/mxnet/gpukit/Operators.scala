package org.apache.mxnet.gpukit

import java.nio.file.{Files, Path}

import org.apache.mxnet.{Context, MXNetError, NDArray}
import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.gpukit.GpuCheck._

/** The calls that `gpu-check --record` lists, on the GPU and on the CPU. */
private[gpukit] object Operators {
  def matchTheCpu(folder: Path): String = {
    val arrays = NDArray.load2Map(folder.resolve("inputs.safetensors").toString)
    val calls = Files.readAllLines(folder.resolve("calls.txt")).asScala.toVector.map(_.split(" ").toVector)
    val failures = calls.zipWithIndex.flatMap { case (words, index) =>
      val inputs = Iterator.from(0).map(at => s"$index.$at").takeWhile(arrays.contains).map(arrays).toVector
      try {
        scoped(compare(words(1), words.drop(2), inputs, words(0).toDouble))
        None
      } catch {
        case failure @ (_: MXNetError | _: AssertionError) =>
          val specs = inputs.map(input => s"${input.dtype} ${input.shape}").mkString(", ")
          Some(s"${words.tail.mkString(" ")} of $specs: ${failure.getMessage}")
      }
    }
    expect(calls.nonEmpty && failures.isEmpty, failures.mkString("\n"))
    s"${calls.size} calls of ${calls.map(_(1)).distinct.size} operators"
  }

  private def compare(name: String, settings: Seq[String], inputs: Seq[NDArray], tolerance: Double): Unit = {
    val attributes = settings.map(_.span(_ != '=')).map { case (key, value) => key -> value.tail }.toMap
    def on(place: Context) = place.withScope(NDArray.invoke(name, inputs.map(_.copyTo(place)), attributes))
    val (onGpu, onCpu) = (on(Gpu), on(Context.cpu()))
    expectEqual(
      onGpu.map(x => (x.context, x.dtype, x.shape)),
      onCpu.map(x => (Gpu, x.dtype, x.shape)),
      "the outputs"
    )
    for ((got, wanted) <- onGpu.zip(onCpu); (a, b) <- got.toFloat64Array.zip(wanted.toFloat64Array)) {
      val isClose =
        if (b.isNaN) a.isNaN else a == b || !b.isInfinite && (a - b).abs <= tolerance * (1 + b.abs)
      expect(isClose, s"$a, but not $b")
    }
  }
}
