package org.apache.mxnet.spark

import java.nio.file.{Files, Path}
import java.util.concurrent.atomic.AtomicInteger

import scala.concurrent.duration._

import org.apache.spark.ml.{Pipeline, PipelineModel, Transformer}
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.resource.ResourceInformation
import org.apache.spark.sql.Row
import org.apache.spark.sql.types.BinaryType

import org.apache.mxnet.Threads
import org.apache.mxnet.infer.TestModels
import org.apache.mxnet.spark.TestSpark.photo

class ModelLifecycleSuite extends SparkSpec {
  private val photos = (0 until 8).map(photo)
  private lazy val input = frame(BinaryType, photos, partitions = 8)

  private def found(stage: Transformer) = column(stage.transform(input), "detections")

  private final class Closeable extends AutoCloseable {
    @volatile var isOpen = true

    def close(): Unit = isOpen = false
  }

  test("a task's GPU is the first that Spark gave it") {
    def gpuAmong(addresses: String*) =
      Tasks.gpu(Map("gpu" -> new ResourceInformation("gpu", addresses.toArray)))
    assertEquals(Seq(Tasks.gpu(Map.empty), gpuAmong(), gpuAmong("3", "1")), Seq(None, None, Some(3)))
    assertMentions(intercept[IllegalArgumentException](gpuAmong("GPU-8f6d")).getMessage, "GPU-8f6d")
  }

  test("a model loads once for all partitions and jobs, from any file system") {
    ModelCache.shared.closeIdle(keep = 0)
    val loads = ModelCache.shared.loads
    for (prefix <- Seq(blobs, s"file://$blobs", s"probe://$blobs"))
      assertEquals(found(TestSpark.detection(prefix)), expected(photos))
    assertEquals(ModelCache.shared.loads - loads, 1L)
    assertEquals(ProbeFileSystem.timesOpened(s"$blobs-0000.params"), 1)
  }

  test("a file that changed is not served stale, though its size and time are the same") {
    val folder = tempDir()
    def save(bias: Float) =
      TestModels.linear(folder, TestModels.linearWeights + ("fc_bias" -> TestModels.array(3)(0, 0, bias)))
    val stage = new TensorPrediction().setModelPrefix(save(10)).setInputShape(Array(2))
    val sample = spark.sql("SELECT array(1, 2) AS features")
    assertEquals(column(stage.transform(sample), "prediction"), Seq[Any](Seq(1f, 2f, 13f)))
    val params = folder.resolve("model-0000.params")
    val time = Files.getLastModifiedTime(params)
    save(20)
    Files.setLastModifiedTime(params, time)
    assertEquals(column(stage.transform(sample), "prediction"), Seq[Any](Seq(1f, 2f, 23f)))
  }

  test("a saved pipeline holds its models, and can be saved over itself") {
    val prefixes = Seq(TestModels.blobDetector(tempDir()), TestModels.meanColour(tempDir()))
    val classify =
      TestSpark.classification(prefixes(1), 3, 8, 8).setTopK(2)
    val stages = Array[Transformer](TestSpark.detection(prefixes.head).setErrorCol("error"), classify)
    val pipeline = new Pipeline().setStages(stages).fit(input)
    val want = pipeline.transform(input).collect().toSeq
    val path = tempDir().resolve("pipeline").toString
    pipeline.save(path)
    prefixes.foreach(prefix => Files.delete(Path.of(s"$prefix-0000.params")))
    PipelineModel.load(path).write.overwrite().save(path)
    assertEquals(PipelineModel.load(path).copy(ParamMap.empty).transform(input).collect().toSeq, want)
  }

  test("a loaded stage keeps its params, and takes another model when told to") {
    val path = tempDir().resolve("stage").toString
    val original = detection.setTopK(1).setMean(Array(1, 2, 3))
    original.save(path)
    val loaded = ObjectDetection.load(path)
    assertEquals(
      (loaded.uid, loaded.getModelPrefix, loaded.getMean.toSeq),
      (original.uid, blobs, Seq(1.0, 2.0, 3.0))
    )
    assertEquals(found(loaded), found(original))
    loaded.setModelPrefix(TestModels.blobDetector(tempDir(), labels = Seq("r", "g", "b")))
    assertEquals(loaded.transform(input).head().getSeq[Row](2).head.getString(0), "b")
    assertRefused[IllegalArgumentException]("ObjectDetection")(TensorPrediction.load(path))
  }

  test("a model is closed once it has been idle, and never while it is held") {
    val cache = new ModelCache
    val opened = new AtomicInteger
    val leases =
      Threads.inParallel(4)(_ => cache.lease("key", 1.milli) { opened.incrementAndGet(); new Closeable })
    assertEquals(opened.get, 1)
    leases.tail.foreach(_.close())
    cache.closeIdle(keep = 0)
    assert(leases.head.model.isOpen)
    leases.head.close()
    eventually("the model is closed")(!leases.head.model.isOpen)
  }

  test("idle models do not pile up, and a failed load is tried again") {
    val cache = new ModelCache
    intercept[IllegalStateException](cache.lease[Closeable]("0", 1.hour)(throw new IllegalStateException))
    val models = (0 until 5).map { key =>
      val lease = cache.lease(key.toString, 1.hour)(new Closeable)
      lease.close()
      lease.model
    }
    assertEquals(models.map(_.isOpen), Vector(false, false, true, true, true))
  }
}
