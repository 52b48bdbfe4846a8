package org.apache.mxnet.internal.settings

import java.util.Locale

/** The system properties that configure the engine. Each is read once, on first use. */
private[mxnet] object Settings {
  private val Size = """(\d+)\s*(?:([kmgt])i?)?b?""".r

  lazy val threads: Int = text("remx.threads").fold(Runtime.getRuntime.availableProcessors) { count =>
    require(
      count.matches("""\d{1,4}""") && count.toInt > 0,
      s"remx.threads must be from 1 to 9999, not '$count'"
    )
    count.toInt
  }

  lazy val isa: Option[String] = text("remx.isa").map(_.toLowerCase(Locale.ROOT))

  /** What a host such as Spark has granted, where the JVM cannot see that limit for itself. */
  @volatile var grantedBytes: Option[Long] = None

  def maxBytes: Long = statedMaxBytes.orElse(grantedBytes).getOrElse(machineMaxBytes)

  private lazy val statedMaxBytes = text("remx.maxBytes").map(parseSize)
  private lazy val machineMaxBytes = defaultMaxBytes(physicalMemory, Runtime.getRuntime.maxMemory)

  val traceObjects: Boolean = java.lang.Boolean.getBoolean("mxnet.traceLeakedObjects")

  def text(property: String): Option[String] = sys.props.get(property).map(_.trim).filter(_.nonEmpty)

  def parseSize(size: String): Long = {
    val bytes = size.toLowerCase(Locale.ROOT) match {
      case Size(count, unit) => BigInt(count) << 10 * Option(unit).fold(0)("kmgt".indexOf(_) + 1)
      case _ => BigInt(0)
    }
    require(
      bytes > 0 && bytes.isValidLong,
      s"remx.maxBytes must be a size such as 1000000, 512m or 4g, not '$size'"
    )
    bytes.toLong
  }

  /**
   * A fifth of what the heap leaves is kept for the JVM's own stacks, code and classes. A heap limit near or
   * above the machine's memory is seldom reached, and must not leave the engine with nothing.
   */
  def defaultMaxBytes(memory: Long, heap: Long): Long = math.max((memory - heap) / 5 * 4, memory / 8)

  private def physicalMemory: Long =
    Management.ifPresent.map(_.physicalMemory).orElse(LinuxMemory.limit()).getOrElse {
      throw new IllegalStateException(
        "remx cannot tell how much memory there is: set remx.maxBytes, or add the module jdk.management"
      )
    }
}
