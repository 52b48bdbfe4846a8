package org.apache.mxnet.spark

import java.awt.{Color, Rectangle}
import java.nio.file.Files

import scala.concurrent.duration._
import scala.reflect.ClassTag

import org.apache.spark.SparkException
import org.apache.spark.sql.{DataFrame, Row, SparkSession}
import org.apache.spark.sql.types.{DataType, IntegerType, StructType}

import org.apache.mxnet.infer.{Detections, Detector, InferSpec, TestModels}

object TestSpark {

  /** Listens on the loopback address only. */
  def builder(master: String): SparkSession.Builder = SparkSession
    .builder()
    .master(master)
    .appName("remx")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.driver.bindAddress", "127.0.0.1")
    .config("spark.ui.enabled", "false")
    .config("spark.sql.shuffle.partitions", "2")

  /** One session serves all the quick suites, since starting it takes longer than they do. */
  lazy val session: SparkSession = builder("local[4]")
    .config("spark.task.cpus", "2")
    .config("spark.serializer", "org.apache.spark.serializer.KryoSerializer")
    .config("spark.sql.codegen.wholeStage", "false")
    .config("fs.probe.impl", classOf[ProbeFileSystem].getName)
    .getOrCreate()

  /** A PNG of 64x32 whose boxes differ from those of the numbers near `n`. */
  def photo(n: Int): Array[Byte] = {
    val red = Color.RED -> new Rectangle(n % 23, n % 7, 8, 8)
    val blue = Color.BLUE -> new Rectangle(32, 16, 1 + n % 31, 8)
    TestModels.encode(TestModels.picture(64, 32, red, blue))
  }

  def detection(prefix: String): ObjectDetection =
    rawPixels(new ObjectDetection().setModelPrefix(prefix)).setInputShape(Array(3, 32, 64)).setForm("rows")

  def classification(prefix: String, shape: Int*): ImageClassification =
    rawPixels(new ImageClassification().setModelPrefix(prefix)).setInputShape(shape.toArray)

  def rawPixels[T <: PhotoTransformer[T]](stage: T): T = stage.setMean(Array(0, 0, 0)).setStd(Array(1, 1, 1))

  /** The columns `id` and `content`. */
  def numbered(spark: SparkSession, contents: Seq[Any], dataType: DataType, partitions: Int): DataFrame = {
    val rows = contents.zipWithIndex.map { case (content, id) => Row(id, content) }
    val schema = new StructType().add("id", IntegerType).add("content", dataType)
    spark.createDataFrame(spark.sparkContext.parallelize(rows, partitions), schema)
  }
}

abstract class SparkSpec extends InferSpec {
  lazy val spark: SparkSession = TestSpark.session
  lazy val blobs: String = TestModels.blobDetector(tempDir())

  /** Saving and loading a stage use whichever session is active. */
  override def beforeAll(): Unit = {
    super.beforeAll()
    SparkSession.setActiveSession(spark)
  }

  def detection: ObjectDetection = TestSpark.detection(blobs)

  def frame(dataType: DataType, contents: Seq[Any], partitions: Int = 1): DataFrame =
    TestSpark.numbered(spark, contents, dataType, partitions)

  def column(frame: DataFrame, name: String): Seq[Any] = frame.collect().toSeq.map(_.getAs[Any](name))

  def rowsOf(found: Detections): Seq[Row] =
    found.map(d => Row.fromSeq(Seq[Any](d.label, d.classId, d.score) ++ corners(d.box)))

  /** What the library finds without Spark. */
  def expected(photos: Seq[Array[Byte]]): Seq[Any] = {
    val detector = Detector.open(blobs, defaults.withSize(64, 32))
    try photos.map(photo => rowsOf(detector.detect(photo)))
    finally detector.close()
  }

  def writeFiles(contents: Seq[Array[Byte]]): Seq[String] = {
    val folder = tempDir()
    contents.zipWithIndex.map { case (bytes, i) =>
      Files.write(folder.resolve(f"$i%03d.png"), bytes).toString
    }
  }

  def assertMentions(text: Any, words: String*)(implicit at: munit.Location): Unit =
    words.foreach(word => assert(String.valueOf(text).contains(word), s"'$word' is not in: $text"))

  def assertJobFails[E <: Throwable: ClassTag](words: String*)(job: => Any)(implicit
      at: munit.Location
  ): Unit =
    assertMentions(intercept[E](throw intercept[SparkException](job).getCause).getMessage, words: _*)

  def eventually(what: String)(condition: => Boolean)(implicit at: munit.Location): Unit = {
    val deadline = 1.minute.fromNow
    while (!condition) if (deadline.isOverdue()) fail(s"never: $what") else Thread.sleep(10)
  }
}
