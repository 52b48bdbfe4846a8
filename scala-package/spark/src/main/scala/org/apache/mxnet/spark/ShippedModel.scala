package org.apache.mxnet.spark

import java.lang.ref.WeakReference
import java.math.BigInteger
import java.security.MessageDigest

import scala.collection.mutable
import scala.concurrent.duration._

import org.apache.spark.{SparkContext, TaskContext}
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.scheduler.{SparkListener, SparkListenerApplicationEnd}
import org.slf4j.LoggerFactory

import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.{ModelOptions, ModelSource}

/** A model on its way to the executors. It is known by its content, so a changed file is another model. */
private[spark] final class ShippedModel private (
    location: ModelLocation,
    graph: ShippedModel.File,
    weights: ShippedModel.File,
    options: ModelOptions,
    idleTime: FiniteDuration
) extends Serializable {

  /**
   * The executor's copy of the model, which stays open at least until the task ends.
   *
   * @param purpose tells apart the things that `open` may make of the same files and options
   */
  def lease[M <: AutoCloseable](task: TaskContext, purpose: AnyRef)(
      open: (ModelSource, ModelOptions) => M
  ): M = {
    val placed = Tasks.gpu(task.resources()).foldLeft(options.withThreads(task.cpus()))(_.withGpu(_))
    val lease = ModelCache.shared.lease((graph.digest, weights.digest, placed, purpose), idleTime) {
      val model = explained(open(location.source(graph.content.value, weights.content.value), placed))
      ShippedModel.log.info(s"Loaded the model $location: $placed")
      model
    }
    task.addTaskCompletionListener[Unit](_ => lease.close())
    lease.model
  }

  /** The library saw only bytes, and cannot say whose they were. */
  private def explained[M](open: => M): M =
    try open
    catch {
      case failure: MXNetError => throw new MXNetError(complaint(failure)).initCause(failure)
      case failure: IllegalArgumentException =>
        throw new IllegalArgumentException(complaint(failure), failure)
    }

  private def complaint(failure: Exception) = s"cannot open the model $location: ${failure.getMessage}"
}

private[spark] object ShippedModel {
  val IdleTimeKey = "spark.remx.modelIdleTime"

  private val log = LoggerFactory.getLogger(classOf[ShippedModel])

  private final case class File(digest: BigInteger, content: Broadcast[Array[Byte]])

  /** Weak, since Spark drops a broadcast from the executors once the driver no longer refers to it. */
  private type Broadcasts = mutable.Map[BigInteger, WeakReference[Broadcast[Array[Byte]]]]
  private val broadcasts = mutable.WeakHashMap.empty[SparkContext, Broadcasts]

  def apply(spark: SparkContext, files: ModelFiles, options: ModelOptions): ShippedModel = {
    val idleTime = spark.getConf.getTimeAsMs(IdleTimeKey, "2min").millis
    new ShippedModel(files.location, ship(spark, files.graph), ship(spark, files.weights), options, idleTime)
  }

  private def ship(spark: SparkContext, bytes: Array[Byte]): File = {
    val digest = new BigInteger(MessageDigest.getInstance("SHA-256").digest(bytes))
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
