package org.apache.mxnet.spark

import org.apache.spark.SparkConf

import org.apache.mxnet.NativeMemory
import org.apache.mxnet.internal.settings.Settings

/** The native memory that a Spark JVM may use, and how its user gets more. */
private[spark] sealed abstract class MemoryGrant extends Serializable {
  def bytes: Long

  /** Says where the limit comes from, and the setting that would raise it to `wanted`. */
  def advice(wanted: Long): String
}

/** Follows Spark's `ResourceProfile.getResourcesForClusterManager`, which is not public. */
private[spark] object MemoryGrant {
  private val MiB = 1L << 20

  /** The overhead also holds the JVM's classes, code, stacks and network buffers: this, or a fifth if more. */
  private val JvmMiB = 256L

  private val CapFlag = """-Dremx\.maxBytes=["']?(\w+)""".r

  /** What is left of a container's overhead. */
  final case class Overhead(setting: String, mebibytes: Long) extends MemoryGrant {
    def bytes: Long = math.max(0, mebibytes - math.max(JvmMiB, mebibytes / 5)) * MiB

    def advice(wanted: Long): String = {
      val enough = math.max(inMiB(wanted) + JvmMiB, (inMiB(wanted) * 5 + 3) / 4)
      s"an overhead of $mebibytes MiB leaves ${bytes / MiB} MiB beside the JVM's own: set $setting=${enough}m"
    }
  }

  /** The property `remx.maxBytes`, or its default. */
  final case class Cap(bytes: Long, place: String) extends MemoryGrant {
    def advice(wanted: Long): String =
      s"the cap is ${bytes / MiB} MiB: set -Dremx.maxBytes=${inMiB(wanted)}m in $place"
  }

  def inMiB(bytes: Long): Long = (bytes + MiB - 1) / MiB

  /** `None` if only the executor's machine limits it, which the driver cannot see. */
  def ofExecutors(conf: SparkConf): Option[MemoryGrant] =
    if (isLocal(conf)) Some(ofDriver(conf)) else executorCap(conf).orElse(executorOverhead(conf))

  /** A standalone cluster enforces none, so there it counts only if the user has set it. */
  def executorOverhead(conf: SparkConf): Option[Overhead] = {
    val isStated = Seq("", "Factor").exists(suffix => conf.contains(s"spark.executor.memoryOverhead$suffix"))
    if (hasContainers(conf) || (isStated && !isLocal(conf))) Some(overhead(conf, "executor")) else None
  }

  def ofDriver(conf: SparkConf): MemoryGrant = {
    val cap = Cap(NativeMemory.maxBytes, "the driver's Java options")
    // On Kubernetes, the driver's pod submits again in client mode.
    val isContained = conf.get("spark.submit.deployMode", "client") == "cluster" ||
      conf.getBoolean("spark.kubernetes.submitInDriver", false)
    if (hasContainers(conf) && isContained && Settings.text("remx.maxBytes").isEmpty) overhead(conf, "driver")
    else cap
  }

  /** How many tasks an executor runs at once, or 1 if that depends on its machine. */
  def tasksPerExecutor(conf: SparkConf): Int =
    math.max(1, conf.getInt("spark.executor.cores", 1) / conf.getInt("spark.task.cpus", 1))

  private def executorCap(conf: SparkConf): Option[Cap] = {
    // The JVM takes the last of these that it is given.
    val places =
      Seq(
        "spark.executorEnv.JAVA_TOOL_OPTIONS",
        "spark.executor.defaultJavaOptions",
        "spark.executor.extraJavaOptions"
      )
    val caps =
      for (place <- places; flag <- CapFlag.findAllMatchIn(conf.get(place, "")))
        yield Cap(Settings.parseSize(flag.group(1)), place)
    caps.lastOption
  }

  private def overhead(conf: SparkConf, role: String): Overhead = {
    // A bare number is of mebibytes in these settings, and of bytes to `getSizeAsBytes`.
    def size(name: String) =
      conf.getOption(s"spark.$role.$name").map(_ => conf.getSizeAsMb(s"spark.$role.$name"))
    val usual = if (isKubernetes(conf)) conf.getDouble("spark.kubernetes.memoryOverheadFactor", 0.1) else 0.1
    val share =
      (conf.getDouble(s"spark.$role.memoryOverheadFactor", usual) * size("memory").getOrElse(1024L)).toLong
    val least = size("minMemoryOverhead").filterNot(_ => org.apache.spark.SPARK_VERSION.startsWith("3."))
    Overhead(
      s"spark.$role.memoryOverhead",
      size("memoryOverhead").getOrElse(share.max(least.getOrElse(384L)))
    )
  }

  private def master(conf: SparkConf): String = conf.get("spark.master")

  private def isLocal(conf: SparkConf): Boolean = master(conf) == "local" || master(conf).startsWith("local[")

  private def isKubernetes(conf: SparkConf): Boolean = master(conf).startsWith("k8s")

  private def hasContainers(conf: SparkConf): Boolean = master(conf) == "yarn" || isKubernetes(conf)
}
