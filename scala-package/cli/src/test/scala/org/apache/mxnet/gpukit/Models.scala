package org.apache.mxnet.gpukit

import java.nio.file.{Files, Path}
import java.util.Locale

import org.apache.mxnet.{MXNetError, NDArray}
import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.gpukit.GpuCheck._
import org.apache.mxnet.infer.{ModelOptions, Predictor}
import org.apache.mxnet.infer.loading.NativeModel
import org.apache.mxnet.internal.closing

/** A folder that `networks.py` made: a model, some photos, and what PyTorch gave for them on the CPU. */
private final class Models(folder: Path) {
  import Models._

  private val name = folder.getFileName.toString

  def checks(largestBatch: Int): Seq[Check] =
    (s"$name on the CPU" -> (() => matchesPyTorch())) +:
      ModelOptions.Precisions.map(precision =>
        s"$name in $precision" -> (() => matchesTheCpu(precision, largestBatch))
      )

  /** From the host's input to the host's outputs. A line is a model, a precision, a batch, and milliseconds. */
  def printTimes(largestBatch: Int, seconds: Double): Unit =
    for (precision <- ModelOptions.Precisions; batch <- Seq(1, largestBatch))
      try
        open(OnGpu.withPrecision(precision)) { predictor =>
          val input = Vector(batchOf(batch, 0))
          def millisFor(limit: Double) = {
            val end = System.nanoTime + (limit * 1e9).toLong
            Iterator
              .from(0)
              .takeWhile(_ < 5 || System.nanoTime < end)
              .map { _ =>
                val start = System.nanoTime
                predictor.predictWithNDArray(input).foreach(_.close())
                (System.nanoTime - start) / 1e6
              }
              .toVector
          }
          predictor.predictWithNDArray(input)
          millisFor(seconds / 2)
          val times = millisFor(seconds).sortWith(_ < _)
          println(s"time $name $precision $batch ${times(times.size / 2)}")
        }
      catch {
        case failure: MXNetError => println(s"FAILED  timing $name in $precision at batch $batch: $failure")
      }

  private def reference = NDArray.load2Map(folder.resolve("reference.safetensors").toString)

  private def open[A](options: ModelOptions)(use: Predictor => A): A =
    scoped(closing(Predictor.open(folder.toString, options))(use))

  /** The photos in turn, starting at `first`. */
  private def batchOf(size: Int, first: Int): NDArray = {
    val photos = reference(Input)
    NDArray.concatenate(Vector.tabulate(size)(row => photos.slice((first + row) % Photos)))
  }

  private def rows(outputs: Map[String, NDArray]): Vector[Answer] =
    Vector.tabulate(outputs.head._2.shape(0))(row =>
      outputs.map { case (key, all) => key -> all.slice(row).toArray }
    )

  private lazy val onCpu: Vector[Answer] =
    open(OnCpu)(predictor => rows(predictor.run(Map(Input -> batchOf(Photos, 0)))))

  private def matchesPyTorch(): String = {
    val error = onCpu.zip(rows(reference - Input)).map((errorOf _).tupled).reduce(math.max(_, _))
    expect(error <= Tolerances("float32"), s"it differs from PyTorch by ${shown(error)}")
    s"within ${shown(error)} of PyTorch"
  }

  /** The first call of a shape is plain, the second records, and the third replays. Each has other photos. */
  private def matchesTheCpu(precision: String, largestBatch: Int): String =
    open(OnGpu.withPrecision(precision)) { predictor =>
      val tolerance = Tolerances(precision)
      val contrast = errorOf(onCpu(0), onCpu(1))
      expect(
        contrast > 2 * tolerance,
        s"two photos differ by only ${shown(contrast)}, so a stale answer would pass"
      )
      val errors = for (batch <- Seq(1, largestBatch); call <- 0 until 3) yield scoped {
        val photos = batchOf(batch, call)
        expectEqual(
          NativeModel.hostSteps(predictor.model.plan(Seq(photos.shape))),
          Nil,
          "the steps on the host"
        )
        val answers = rows(predictor.run(Map(Input -> photos)))
        answers.indices.map(row => errorOf(answers(row), onCpu((call + row) % Photos)))
      }
      val error = errors.flatten.reduce(math.max(_, _))
      expect(
        error <= tolerance,
        s"it differs from the CPU by ${shown(error)}, and may by ${shown(tolerance)}"
      )
      s"within ${shown(error)} of the CPU at batch 1 and $largestBatch, with no step on the host"
    }
}

private object Models {
  private type Answer = Map[String, Array[Float]]

  private val Input = "pixel_values"
  private val Photos = 3

  /** tf32 and float16 keep 11 bits of a value, and bfloat16 keeps 8. */
  private val Tolerances = Map("float32" -> 1e-4, "tf32" -> 1e-2, "float16" -> 1e-2, "bfloat16" -> 6e-2)

  def in(folder: Path): Seq[Models] = {
    val models =
      closing(Files.list(folder))(_.iterator.asScala.toVector).sortBy(_.toString).map(new Models(_))
    require(models.nonEmpty, s"$folder holds no model")
    models
  }

  /** The greatest difference, as a share of its output's greatest value. It is NaN if any value is. */
  private def errorOf(got: Answer, wanted: Answer): Double = {
    expectEqual(
      got.map(output => output._1 -> output._2.length),
      wanted.map(output => output._1 -> output._2.length),
      "the outputs"
    )
    def greatest(values: Iterator[Float]) =
      values.foldLeft(0.0)((most, value) => math.max(most, value.abs.toDouble))
    val errors = wanted.map { case (output, values) =>
      greatest(values.indices.iterator.map(at => got(output)(at) - values(at))) / greatest(values.iterator)
    }
    errors.reduce(math.max(_, _))
  }

  private def shown(share: Double): String = "%.1e".formatLocal(Locale.ROOT, share)
}
