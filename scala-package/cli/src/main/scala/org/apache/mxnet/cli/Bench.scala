package org.apache.mxnet.cli

import java.nio.file.{Files, Path}
import java.util.concurrent.{Callable, FutureTask}

import scala.collection.immutable.ListMap

import org.apache.mxnet._
import org.apache.mxnet.infer._
import org.apache.mxnet.internal.closing
import picocli.CommandLine.{Command, ExitCode, Mixin, Parameters, Option => Flag}

@Command(
  name = "bench",
  description = Array("Time a model through Predictor, in all and layer by layer."),
  sortOptions = false,
  sortSynopsis = false
)
private[cli] final class Bench(streams: Streams) extends Callable[Int] {
  @Parameters(paramLabel = "MODEL", description = Array(Arguments.ModelHelp))
  var model: String = _

  @Mixin var feed: FeedFlags = new FeedFlags

  @Flag(
    names = Array("--save-outputs"),
    paramLabel = "FILE",
    description = Array("Save the outputs in a params, safetensors or npz file, which must not be an input.")
  )
  var outputsFile: Path = _

  @Flag(
    names = Array("--seconds"),
    paramLabel = "S",
    description = Array("How long to measure, after a third of that to warm up. Default: 3.")
  )
  var seconds: Double = 3

  @Flag(
    names = Array("--callers"),
    paramLabel = "N",
    description = Array("How many threads call the one predictor at once. Default: 1.")
  )
  var callers: Int = 1

  @Flag(
    names = Array("--layers"),
    paramLabel = "N",
    description = Array("How many of the slowest layers to list; 0 skips the profile. Default: 20.")
  )
  var layers: Int = 20

  @Flag(names = Array("--json"), description = Array("Print one line of JSON."))
  var json: Boolean = false

  @Mixin var modelFlags: ModelFlags = new ModelFlags

  def call(): Int = {
    require(seconds >= 0 && seconds <= 86400, s"--seconds must lie between 0 and 86400, but is $seconds")
    require(callers >= 1 && callers <= 1024, s"--callers must lie between 1 and 1024, but is $callers")
    require(layers >= 0, s"--layers must not be negative, but is $layers")
    val source = Arguments.modelSource(model).fetched
    for (file <- Option(outputsFile) if Files.exists(file)) {
      val read = Option(feed.inputsFile) ++ source.filesOnDisk(modelFlags.epoch).values
      require(
        !read.exists(input => Files.exists(input) && Files.isSameFile(input, file)),
        s"--save-outputs would replace $file, which is an input"
      )
    }
    val result = withTemporaries(measure(source, feed.arrays(source, modelFlags.options)))
    if (json) streams.out.println(result.json) else result.table.foreach(streams.out.println)
    ExitCode.OK
  }

  private def measure(source: ModelSource, named: Vector[(String, NDArray)]): BenchResult = {
    val descriptors = named.map { case (name, array) => DataDesc(name, array.shape, array.dtype) }
    val arrays = named.map(_._2)
    val start = System.nanoTime
    closing(Predictor.open(source, descriptors, modelFlags.options)) { predictor =>
      val openMillis = millisSince(start)
      val outputs = predictor.predictWithNDArray(arrays)
      val firstAnswerMillis = millisSince(start)
      for (file <- Option(outputsFile).map(FileNames.text))
        if (file.matches("(?i).*[.](safetensors|npz)"))
          NDArray.save(file, ListMap(predictor.model.outputNames.zip(outputs): _*))
        else NDArray.save(file, outputs)

      def timesFor(limitSeconds: Double) = inParallel {
        repeatFor(limitSeconds) {
          val call = System.nanoTime
          predictor.predictWithNDArray(arrays).foreach(_.close())
          millisSince(call)
        }
      }
      timesFor(seconds / 3)
      val measuring = System.nanoTime
      val times = timesFor(seconds)
      val callsPerSecond = times.size * 1000 / millisSince(measuring)
      val profiles = if (layers == 0) Nil else repeatFor(seconds / 3)(predictor.model.profile(arrays))
      BenchResult(
        descriptors,
        predictor.model.threads,
        callers,
        openMillis,
        firstAnswerMillis,
        times,
        callsPerSecond,
        LayerTime.mediansOf(profiles),
        layers
      )
    }
  }

  private def millisSince(nanos: Long): Double = (System.nanoTime - nanos) / 1e6

  /** At least three times, so that there is a median. */
  private def repeatFor[A](limitSeconds: Double)(work: => A): Seq[A] = {
    val start = System.nanoTime
    Iterator.from(0).takeWhile(_ < 3 || millisSince(start) < limitSeconds * 1000).map(_ => work).toVector
  }

  private def inParallel(work: => Seq[Double]): Seq[Double] = {
    val others = Vector.fill(callers - 1)(new FutureTask[Seq[Double]](() => work))
    others.foreach(new Thread(_, "remx-bench").start())
    work ++ others.flatMap(_.get)
  }
}
