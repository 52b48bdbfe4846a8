package org.apache.mxnet

import org.apache.mxnet.internal.jni.{EngineNatives, Native, NativeLibrary}
import org.apache.mxnet.internal.memory.Ledger
import org.apache.mxnet.internal.settings.Settings

/**
 * Accounts of native memory, for monitoring and for tests that look for leaks.
 *
 * {{{
 * val before = NativeMemory.liveObjects
 * handleRequest()
 * assert(NativeMemory.liveObjects == before, NativeMemory.report)
 * }}}
 */
object NativeMemory {

  /** How many arrays, symbols, executors and models have not been freed. */
  def liveObjects: Long = Native.call(EngineNatives.liveObjects())

  /** The native bytes in use, on the host and on GPUs, by those objects and by running calls. Views count once. */
  def liveBytes: Long = Native.call(EngineNatives.liveBytes())

  /** The cap on the host's native bytes: the property `remx.maxBytes`, or its default. */
  def maxBytes: Long = Settings.maxBytes

  /** Replaces the default of `remx.maxBytes`, also once the engine is in use. */
  private[mxnet] def capByDefaultAt(bytes: Long): Unit = synchronized {
    if (!Settings.grantedBytes.contains(bytes)) {
      Settings.grantedBytes = Some(bytes)
      NativeLibrary.ensureLoaded()
      NativeLibrary.configureEngine()
    }
  }

  /**
   * The totals, then the live objects by kind, the most numerous first. With
   * `-Dmxnet.traceLeakedObjects=true` they are also grouped by the line that made them.
   */
  def report: String = {
    val groups = Ledger.records.toSeq.groupBy { record =>
      record.kind + record.madeAt.flatMap(_.frames.headOption).fold("")(frame => s" made at $frame")
    }
    val lines = groups.toSeq.map { case (group, records) => (records.size, group) }.sortBy {
      case (count, group) => (-count, group)
    }
    val totals = s"$liveObjects live objects, $liveBytes native bytes of at most $maxBytes"
    (totals +: lines.map { case (count, group) => f"$count%8d $group" }).mkString("\n")
  }
}
