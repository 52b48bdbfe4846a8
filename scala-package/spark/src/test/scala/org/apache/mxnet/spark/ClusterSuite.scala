package org.apache.mxnet.spark

import java.io.ByteArrayInputStream
import java.lang.management.ManagementFactory
import java.nio.file.{Files, Path}
import javax.imageio.ImageIO

import org.apache.mxnet.internal.closing
import org.apache.spark.TaskContext
import org.apache.spark.sql.{Row, SparkSession}
import org.apache.spark.sql.types.BinaryType
import org.junit.experimental.categories.Category

import org.apache.mxnet._
import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.infer.{ObjectDetector, TestModels}

@Category(Array(classOf[Slow]))
class ClusterSuite extends RemxSuite {
  test("two executors give ObjectDetector's boxes, load the model once each, and survive the loss of one") {
    runDriver(ClusterJob)
  }

  test("a pipeline of ImageEmbedding and LogisticRegression fits, saves, loads and scores on two executors") {
    runDriver(EmbeddingJob)
  }

  test("a task that was given a GPU scores its photos there, and a bad one fails alone") {
    assume(Files.exists(checkout.resolve(GpuJob.Emulator)), "`make gpu-test` has not built the emulator")
    runDriver(GpuJob)
  }

  private def runDriver(job: AnyRef): Unit = {
    // The POM sets these. Spark's worker reads them, and its launcher insists on a folder of jars.
    assertEquals(sys.env.get("SPARK_LOCAL_IP"), Some("127.0.0.1"))
    Files.createDirectories(Path.of(sys.env("SPARK_HOME"), "jars"))
    val opens =
      ManagementFactory.getRuntimeMXBean.getInputArguments.asScala.filter(_.startsWith("--add-opens"))
    ChildJvm.run(job, opens.toVector, Seq(tempDir().toString))
  }
}

private object TwoExecutors {
  def run(job: SparkSession => Unit): Unit = {
    val spark = TestSpark
      .builder("local-cluster[2,1,1024]")
      .config("spark.executor.extraClassPath", sys.props("java.class.path"))
      .config("spark.executor.extraJavaOptions", "-XX:TieredStopAtLevel=1")
      .config("spark.executor.memoryOverhead", "384m")
      .getOrCreate()
    try {
      // The driver counts as one.
      while (spark.sparkContext.getExecutorMemoryStatus.size < 3) Thread.sleep(100)
      job(spark)
    } finally spark.stop()
  }
}

object EmbeddingJob extends munit.Assertions {
  def main(args: Array[String]): Unit = TwoExecutors.run { spark =>
    val scored = ColourEmbedding.fitSaveLoadAndScore(spark, Path.of(args(0)), partitions = 4)
    val loadsByExecutor =
      scored.rdd.map(_ => ProcessHandle.current.pid -> ModelCache.shared.loads).collect().toMap
    assertEquals(loadsByExecutor.values.toList, List(1L, 1L))
  }
}

object GpuJob extends munit.Assertions {
  val Emulator = "target/gpu/emulator"

  def main(args: Array[String]): Unit = {
    val emulator = Path.of(sys.props("remx.checkout"), Emulator).toRealPath()
    val discovery = Path.of(args(0), "gpus.sh")
    Files.writeString(discovery, "#!/bin/sh\necho '{\"name\": \"gpu\", \"addresses\": [\"1\"]}'\n")
    assert(discovery.toFile.setExecutable(true))
    val prefix = TestModels.blobDetector(Path.of(args(0)))
    val builder = TestSpark
      .builder("local-cluster[1,1,1024]")
      .config("spark.executor.extraClassPath", sys.props("java.class.path"))
      .config("spark.executor.extraJavaOptions", s"-XX:TieredStopAtLevel=1 -Dremx.cuda.path=$emulator")
      .config("spark.worker.resource.gpu.discoveryScript", discovery.toString)
    for (owner <- Seq("worker", "executor", "task")) builder.config(s"spark.$owner.resource.gpu.amount", "1")
    closing(builder.getOrCreate()) { spark =>
      val input = TestSpark.numbered(spark, ClusterJob.contents.take(75), BinaryType, partitions = 1)
      val scored = TestSpark.detection(prefix).setErrorCol("error").transform(input).rdd
      val rows = scored.mapPartitions(ClusterJob.witness(_, fatal = false)).collect().toVector
      ClusterJob.check(rows, ClusterJob.referenceBoxes(prefix).take(75))
      val loaded = Files.readString(Path.of(s"/proc/${rows.head.executor}/maps"))
      assert(loaded.contains(s"$emulator/modules"), "the executor ran no kernel")
    }
  }
}

/** The driver. It has a JVM of its own, since the other suites' session cannot share one. */
object ClusterJob extends munit.Assertions {
  private val Partitions = 40
  private val RowsEach = 10
  private val FatalPartition = 25

  final case class Scored(row: Row, executor: Long, loads: Long)

  val contents: Vector[Array[Byte]] = Vector.tabulate[Array[Byte]](Partitions * RowsEach) {
    case id if id % 17 == 3 => null
    case id if id % 17 == 9 => TestSpark.photo(id).take(50)
    case id => TestSpark.photo(id)
  }

  def main(args: Array[String]): Unit = {
    val prefix = TestModels.blobDetector(Path.of(args(0)))
    val expected = referenceBoxes(prefix)
    TwoExecutors.run { spark =>
      val input = TestSpark.numbered(spark, contents, BinaryType, Partitions)
      val scored = TestSpark.detection(prefix).setErrorCol("error").setBatchSize(4).transform(input).rdd
      // From here on, only the driver has the model.
      Files.delete(Path.of(s"$prefix-0000.params"))

      val calm = scored.mapPartitions(witness(_, fatal = false)).collect().toVector
      check(calm, expected)
      val executors = calm.map(_.executor).toSet
      assertEquals(executors.size, 2)
      assertEquals(scored.map(_ => NativeMemory.maxBytes).collect().toSet, Set(128L << 20))
      val tooLarge =
        TestSpark.detection(TestModels.blobDetector(Files.createDirectory(Path.of(args(0), "large"))))
      val refusal =
        intercept[IllegalArgumentException](tooLarge.setInputShape(Array(3, 4000, 4000)).transform(input))
      assert(refusal.getMessage.matches(".* set spark.executor.memoryOverhead=\\d+m"), refusal.getMessage)

      check(scored.mapPartitions(witness(_, fatal = true)).collect().toVector, expected)
      assertEquals(executors.count(pid => ProcessHandle.of(pid).filter(_.isAlive).isPresent), 1)

      val captured = NDArray.array(Array(1f, 2f), Shape(2))
      val sums = spark.sparkContext.parallelize(Seq(10f, 20f), 2).map(n => captured.toArray.sum + n)
      assertEquals(sums.collect().toSeq, Seq(13f, 23f))
    }
  }

  /** Notes who scored each row, and may end that JVM without warning in the middle of a partition. */
  def witness(rows: Iterator[Row], fatal: Boolean): Iterator[Scored] = rows.map { row =>
    val isDoomed = fatal && TaskContext.get().attemptNumber() == 0
    if (isDoomed && row.getInt(0) == FatalPartition * RowsEach + RowsEach / 2) Runtime.getRuntime.halt(137)
    Scored(row, ProcessHandle.current.pid, ModelCache.shared.loads)
  }

  def check(scored: Vector[Scored], expected: Vector[Option[Seq[Seq[Any]]]]): Unit = {
    assertEquals(scored.map(_.row.getInt(0)), expected.indices.toVector)
    val boxes = scored.map(one => Option(one.row.getSeq[Row](2)).map(_.map(_.toSeq.patch(1, Nil, 1))))
    assertEquals[Any, Any](boxes, expected)
    assertEquals(scored.map(_.row.isNullAt(3)), expected.map(_.nonEmpty))
    assertEquals(scored.map(_.loads).toSet, Set(1L))
  }

  def referenceBoxes(prefix: String): Vector[Option[Seq[Seq[Any]]]] =
    closing(new ObjectDetector(prefix, TestModels.imageInput(1, 3, 32, 64))) { detector =>
      contents.map(Option(_).filter(_.length > 50).map { bytes =>
        val found = detector.imageObjectDetect(ImageIO.read(new ByteArrayInputStream(bytes)), Some(3)).head
        found.map { case (label, values) => Seq[Any](label) ++ values }
      })
    }
}
