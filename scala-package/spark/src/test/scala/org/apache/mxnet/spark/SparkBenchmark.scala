package org.apache.mxnet.spark

import java.lang.management.ManagementFactory
import java.nio.file.{Files, Path}
import java.util.concurrent.{Executors, FutureTask}
import java.util.concurrent.TimeUnit.SECONDS
import java.util.concurrent.atomic.AtomicInteger
import javax.imageio.ImageIO

import org.apache.spark.sql.{DataFrame, SparkSession}
import org.apache.spark.sql.functions.{col, format_string, lit}

import org.apache.mxnet.{ChildJvm, NativeMemory}
import org.apache.mxnet.infer.{Detector, ModelOptions, TestModels}

/**
 * Spark on two cores against a plain loop on two threads, and its memory at ten times the rows.
 * Arguments: a detector's prefix, the side of its input, and a photo, which is scored as 2,000 JPEG files.
 */
object SparkBenchmark {
  private val Photos = 2000
  private val Cores = 2
  private val Rounds = 3

  def main(args: Array[String]): Unit = {
    val (prefix, side) = (args(0), args(1).toInt)
    val jpeg = TestModels.encode(ImageIO.read(Path.of(args(2)).toFile), "jpg")
    val folder = Files.createTempDirectory("remx-bench")
    val files = Vector.tabulate(Photos)(i => Files.write(folder.resolve(s"$i.jpg"), jpeg))
    val spark = TestSpark.builder(s"local[$Cores]").getOrCreate()
    val rawPixels = new ModelOptions().withMean(0, 0, 0).withStd(1, 1, 1)
    val detector = Detector.open(prefix, rawPixels.withSize(side, side).withThreads(1))
    val stage =
      TestSpark.rawPixels(new ObjectDetection().setModelPrefix(prefix).setInputShape(Array(3, side, side)))
    def score(input: DataFrame): Unit =
      stage.transform(input).drop("content").write.format("noop").mode("append").save()
    try {
      compareRates(
        "plain loop" -> (() => loop(detector, files)),
        "binaryFile" -> (() => score(spark.read.format("binaryFile").load(folder.toString))),
        "paths" -> (() => score(paths(spark, folder, Photos)))
      )
      detector.close()
      for (rows <- Seq(Photos, 10 * Photos)) reportMemory(rows)(score(paths(spark, folder, rows)))
    } finally {
      spark.stop()
      (files :+ folder).foreach(Files.delete)
    }
  }

  private def paths(spark: SparkSession, folder: Path, rows: Int): DataFrame = spark
    .range(0, rows.toLong, 1, Cores)
    .select(format_string("%s/%d.jpg", lit(folder.toString), col("id") % Photos).as("content"))

  private def loop(detector: Detector, files: Vector[Path]): Unit = {
    val next = new AtomicInteger
    def work() = Iterator.continually(next.getAndIncrement()).takeWhile(_ < files.size).map(files)
    val workers = Vector.fill(Cores)(new FutureTask(() => work().map(detector.detect(_).size).sum))
    workers.foreach(new Thread(_).start())
    workers.foreach(_.get)
  }

  /** The ways take turns, so that a busy spell of the machine does not fall on one of them alone. */
  private def compareRates(ways: (String, () => Unit)*): Unit = {
    val rates = Vector.fill(Rounds)(ways.map { case (_, run) =>
      val start = System.nanoTime
      run()
      Photos * 1e9 / (System.nanoTime - start)
    })
    val medians = rates.transpose.map(_.sorted.apply(Rounds / 2))
    for (((name, _), i) <- ways.zipWithIndex) {
      val rounds = rates.map(round => f"${round(i)}%.1f").mkString(" ")
      println(
        f"$name%-10s ${medians(i)}%6.1f photos/s, ${medians(i) / medians.head}%.2f of the loop ($rounds)"
      )
    }
  }

  private def reportMemory(rows: Int)(job: => Unit): Unit = {
    @volatile var peaks = Seq(0L, 0L, 0L)
    val sample: Runnable = { () =>
      System.gc()
      val heap = ManagementFactory.getMemoryMXBean.getHeapMemoryUsage.getUsed
      val now = Seq(heap >> 20, NativeMemory.liveBytes >> 20, ChildJvm.residentMegabytes)
      peaks = peaks.zip(now).map { case (a, b) => a max b }
    }
    val sampler = Executors.newSingleThreadScheduledExecutor()
    sampler.scheduleWithFixedDelay(sample, 1, 2, SECONDS)
    try job
    finally sampler.shutdown()
    println(
      s"$rows rows, highest samples: live heap ${peaks(0)} MB, native ${peaks(1)} MB, resident ${peaks(2)} MB"
    )
  }
}
