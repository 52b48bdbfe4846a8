package org.apache.mxnet.spark

import scala.util.Try

import org.apache.mxnet.internal.closing
import org.apache.spark.SparkConf
import org.slf4j.LoggerFactory

import org.apache.mxnet.infer.ModelOptions
import org.apache.mxnet.internal.jni.{NativeLibrary, NativeMemoryExhausted}

/** Opens a model on the driver, so that one which would fail every task fails `transform` instead. */
private[spark] object Preflight {

  /** Room for a task to decode a photo of 20 megapixels. */
  private val DecodingBytes = 64L << 20

  def check(conf: SparkConf, files: ModelFiles, options: ModelOptions, scorer: Scorer): Unit = {
    // While it loads, the engine holds both the files and the weights that it makes of them.
    val loading = 2 * files.totalBytes
    val running = if (loading > MemoryGrant.ofDriver(conf).bytes) None else taskBytes(files, options, scorer)
    if (running.isEmpty)
      LoggerFactory
        .getLogger(getClass)
        .info(s"The driver cannot open the model ${files.origin}: tasks will check it")
    val onHost = if (conf.contains("spark.task.resource.gpu.amount")) Some(0L) else running
    requireRoom(conf, files, loading, onHost)
  }

  private def requireRoom(conf: SparkConf, files: ModelFiles, loading: Long, running: Option[Long]): Unit = {
    val least = math.max(loading, files.totalBytes + running.getOrElse(0L))
    for (grant <- MemoryGrant.ofExecutors(conf) if grant.bytes < least) {
      // Tasks queue for memory, so room for one will do. The advice is what lets them all run.
      val tasks = MemoryGrant.tasksPerExecutor(conf)
      val ample = loading + tasks * (running.getOrElse(files.totalBytes) + DecodingBytes)
      throw new IllegalArgumentException(
        s"the model ${files.origin} needs at least ${MemoryGrant.inMiB(least)} MiB of native memory in each " +
          s"executor, but ${grant.advice(ample)}"
      )
    }
  }

  /**
   * `None` for a driver that lacks the memory or an engine for its platform: only executors must have them.
   * The same holds for the hardware of a precision.
   */
  private def taskBytes(files: ModelFiles, options: ModelOptions, scorer: Scorer): Option[Long] =
    if (Try(NativeLibrary.ensureLoaded()).isFailure) None
    else
      try Some(closing(scorer.load(files, options.withThreads(1).withPrecision("float32")))(scorer.taskBytes))
      catch { case _: NativeMemoryExhausted => None }
}
