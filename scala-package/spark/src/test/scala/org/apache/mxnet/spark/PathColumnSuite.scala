package org.apache.mxnet.spark

import java.io.{IOException, RandomAccessFile}
import java.nio.file.Files
import java.util.concurrent.FutureTask

import scala.util.Try

import org.apache.hadoop.fs.UnsupportedFileSystemException
import org.apache.spark.sql.Row
import org.apache.spark.sql.types.StringType

import org.apache.mxnet.{NativeMemory, UnreadableImageException}
import org.apache.mxnet.spark.TestSpark.photo

class PathColumnSuite extends SparkSpec {
  private def readersAlive = Thread.getAllStackTraces.keySet.stream.anyMatch(_.getName == "remx-reader")

  private def special(name: String) = Files.write(tempDir().resolve(name), photo(0)).toString

  test("names with spaces, percent signs, colons and wildcards are taken literally") {
    val files = Seq("a b.png", "100%20.png", "12:30.png", "[x]*.png", "_hidden").map(special)
    val scored = detection.transform(frame(StringType, files ++ files.map("file://" + _)))
    assertEquals(column(scored, "detections"), expected(Seq.fill(10)(photo(0))))
  }

  test("a path that leads to no photo is that row's error") {
    val folder = tempDir()
    val video = new RandomAccessFile(folder.resolve("video").toFile, "rw")
    try video.setLength(3L << 30)
    finally video.close()
    Files.write(folder.resolve("forbidden"), photo(0))
    val reasons = Seq(
      (null, "null"),
      ("", "empty"),
      (s"$folder/gone.png", "does not exist"),
      (folder.toString, "is a folder"),
      (s"$folder/video", "exceed the limit"),
      ("a:b", "not a path"),
      ("a\u0000b", "not a path"),
      (s"$folder/no/such/folder.png", "does not exist"),
      (s"$folder/video/below.png", "below.png"),
      (s"$folder/${"long" * 100}", "longlong"),
      (s"probe://$folder/forbidden", "403")
    )
    val paths = reasons.map(_._1) :+ special("good.png")
    val errors = column(detection.setErrorCol("error").transform(frame(StringType, paths)), "error")
    errors.zip(reasons).foreach { case (error, (_, reason)) => assertMentions(error, reason) }
    assertEquals(errors.last, null)
    assertJobFails[UnreadableImageException]("gone.png")(
      detection.transform(frame(StringType, paths.drop(2))).collect()
    )
  }

  test(
    "an outage, a missing connector and bad credentials fail the task, and are not put down to the photo"
  ) {
    def score(path: String) = detection.setErrorCol("error").transform(frame(StringType, Seq(path))).collect()
    val file = writeFiles(Seq.fill(3)(photo(0))).head
    assertJobFails[IOException]("the store is down")(score("probe://" + special("outage")))
    assertJobFails[UnsupportedFileSystemException]("nowhere")(score("nowhere:/a.png"))
    assertJobFails[IllegalArgumentException]("UnknownHost")(score(s"probe://unresolved$file"))
    for (store <- Seq("lost-bucket", "expired-ticket", "wrong-key", "list-only", "no-descriptors"))
      assertJobFails[IOException](store, "credentials")(score(s"probe://$store$file"))
    assertEquals(score(s"probe://healthy$file").head.getAs[Any]("detections"), expected(Seq(photo(0))).head)
  }

  test("files are read ahead, within the budget") {
    // Reading pauses after the first batch, when the one row that is asked for has been handed over.
    def filesRead(budgetInFiles: Int): Int = {
      val files = writeFiles(Seq.fill(60)(photo(0)))
      val stage = detection.setBatchSize(1).setBufferBytes(budgetInFiles.toLong * photo(0).length)
      val scored = stage.transform(frame(StringType, files.map("probe://" + _)))
      val counts = scored.rdd.mapPartitions { rows: Iterator[Row] =>
        def opened = files.map(ProbeFileSystem.timesOpened).sum
        rows.next()
        while (opened <= budgetInFiles) Thread.sleep(5)
        Thread.sleep(100)
        Iterator(opened)
      }
      counts.collect().head
    }
    for (budget <- Seq(1, 5)) {
      val read = filesRead(budget)
      assert(read <= budget + 2, s"$read files were read on a budget of $budget")
    }
  }

  test("a cancelled task and a failed one leave no thread and no memory") {
    ModelCache.shared.closeIdle(keep = 0)
    val before = NativeMemory.liveObjects
    val stall = special("stall")
    val stalled =
      detection.transform(frame(StringType, Seq(special("a"), stall, special("b")).map("probe://" + _)))
    val job = new FutureTask(() => Try(stalled.collect()))
    new Thread(job).start()
    eventually("the task stalls")(ProbeFileSystem.timesOpened(stall) > 0 && NativeMemory.liveObjects > before)
    spark.sparkContext.cancelAllJobs()
    assert(job.get.isFailure)
    assertJobFails[UnreadableImageException]("gone") {
      detection.transform(frame(StringType, Seq(special("a"), s"${tempDir()}/gone", special("b")))).collect()
    }
    eventually("all is released") {
      ModelCache.shared.closeIdle(keep = 0)
      !readersAlive && NativeMemory.liveObjects <= before
    }
  }
}
