package org.apache.mxnet.spark

import java.lang.ref.WeakReference

import scala.collection.mutable
import scala.concurrent.duration._

import org.apache.spark.{SparkContext, TaskContext}
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.scheduler.{SparkListener, SparkListenerApplicationEnd}
import org.slf4j.LoggerFactory

import org.apache.mxnet.NativeMemory
import org.apache.mxnet.infer.ModelOptions

/** A model on its way to the executors. It is known by its content, so a changed file is another model. */
private[spark] final class ShippedModel private (
    origin: String,
    files: Map[String, ShippedModel.File],
    options: ModelOptions,
    idleTime: FiniteDuration,
    grantedBytes: Option[Long]
) extends Serializable {

  /** The executor's copy of the model, which stays open at least until the task ends. */
  def lease(scorer: Scorer, task: TaskContext): scorer.Model = {
    grantedBytes.foreach(NativeMemory.capByDefaultAt)
    val threaded = scorer.optionsHere(options).withThreads(task.cpus())
    val placed = Tasks.gpu(task.resources()).foldLeft(threaded)(_.withGpu(_))
    val digests = files.map { case (name, file) => name -> file.digest }
    val lease = ModelCache.shared.lease[scorer.Model]((digests, placed, scorer.purpose), idleTime) {
      val contents = files.map { case (name, file) => name -> file.content.value }
      val model = scorer.load(new ModelFiles(origin, contents), placed)
      ShippedModel.log.info(s"Loaded the model $origin: $placed")
      model
    }
    task.addTaskCompletionListener[Unit](_ => lease.close())
    lease.model
  }
}

private[spark] object ShippedModel {
  val IdleTimeKey: String = "spark.remx.modelIdleTime"

  private val log = LoggerFactory.getLogger(classOf[ShippedModel])

  private final case class File(digest: String, content: Broadcast[Array[Byte]])

  /** Weak, since Spark drops a broadcast from the executors once the driver no longer refers to it. */
  private type Broadcasts = mutable.Map[String, WeakReference[Broadcast[Array[Byte]]]]
  private val broadcasts = mutable.WeakHashMap.empty[SparkContext, Broadcasts]

  def apply(spark: SparkContext, files: ModelFiles, options: ModelOptions): ShippedModel = {
    val conf = spark.getConf
    new ShippedModel(
      files.origin,
      files.contents.map { case (name, content) => name -> ship(spark, content) },
      options,
      conf.getTimeAsMs(IdleTimeKey, "2min").millis,
      MemoryGrant.executorOverhead(conf).map(_.bytes)
    )
  }

  private def ship(spark: SparkContext, bytes: Array[Byte]): File = {
    val digest = ModelFiles.sha256(bytes)
    synchronized {
      val known = broadcasts.getOrElseUpdate(spark, startServing(spark))
      known --= known.collect { case (gone, reference) if reference.get == null => gone }.toVector
      val content =
        known.get(digest).flatMap(reference => Option(reference.get)).getOrElse(spark.broadcast(bytes))
      known(digest) = new WeakReference(content)
      File(digest, content)
    }
  }

  /** In local mode the executor is this JVM, which goes on after Spark has stopped. */
  private def startServing(spark: SparkContext): Broadcasts = {
    spark.addSparkListener(new SparkListener {
      override def onApplicationEnd(end: SparkListenerApplicationEnd): Unit =
        ModelCache.shared.closeIdle(keep = 0)
    })
    mutable.Map.empty
  }
}
