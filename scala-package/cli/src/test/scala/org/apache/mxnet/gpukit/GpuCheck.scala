package org.apache.mxnet.gpukit

import java.nio.file.{Files, Path}

import scala.util.control.NonFatal

import org.apache.mxnet.{Context, MXNetError, NDArray, ResourceScope}
import org.apache.mxnet.infer.ModelOptions
import org.apache.mxnet.internal.closing

/**
 * The JVM's part of the GPU kit, which `tests/gpu/kit/check.py` runs. It may use only the command line's jar and
 * `TestModels`, and nothing that loads AWT's native libraries.
 */
object GpuCheck {
  private val NoGpu = 77

  val Gpu: Context = Context.gpu(0)
  val OnCpu: ModelOptions = new ModelOptions()
  val OnGpu: ModelOptions = OnCpu.withGpu(0)

  /** A check throws, or says what it covered. */
  type Check = (String, () => String)

  def main(args: Array[String]): Unit = sys.exit(args.toSeq match {
    case Seq("probe") => probe()
    case Seq("operators", cases) => report(Seq("operators" -> (() => Operators.matchTheCpu(Path.of(cases)))))
    case Seq("models", models, batch) => report(Models.in(Path.of(models)).flatMap(_.checks(batch.toInt)))
    case Seq("serving", scratch) => report(Serving.checks(Path.of(scratch)))
    case Seq("soak", scratch, rounds) =>
      report(Seq("soak" -> (() => Serving.soak(Path.of(scratch), rounds.toInt))))
    case Seq("time", models, batch, seconds) =>
      Models.in(Path.of(models)).foreach(_.printTimes(batch.toInt, seconds.toDouble))
      0
    case _ => throw new IllegalArgumentException(s"there is no stage ${args.mkString(" ")}")
  })

  def expect(holds: Boolean, otherwise: => String): Unit = if (!holds) throw new AssertionError(otherwise)

  def expectEqual[A](got: A, wanted: A, what: => String): Unit =
    expect(got == wanted, s"$what: $got, but not $wanted")

  /** Unlike `withTemporaries`, it leaves each call within to queue for memory by itself, as in a user's program. */
  def scoped[A](work: => A): A = closing(new ResourceScope)(_ => work)

  def folderIn(scratch: Path): Path = Files.createTempDirectory(scratch, "model")

  private def probe(): Int =
    try scoped(NDArray.zeros(Gpu, 1).toArray.sum.toInt)
    catch {
      case failure: MXNetError =>
        println(failure.getMessage)
        if (Context.numGpus == 0) NoGpu else 1
    }

  private def report(checks: Seq[Check]): Int = {
    val failures = checks.count { case (name, check) =>
      try {
        println(s"ok      $name: ${scoped(check())}")
        false
      } catch {
        case NonFatal(failure) =>
          println(s"FAILED  $name: $failure")
          failure.printStackTrace()
          true
      }
    }
    failures.min(1)
  }
}
