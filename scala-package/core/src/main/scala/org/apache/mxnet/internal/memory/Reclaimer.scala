package org.apache.mxnet.internal.memory

import java.lang.ref.{ReferenceQueue, WeakReference}
import java.util.concurrent.ConcurrentHashMap

import scala.annotation.tailrec
import scala.util.Try

import org.slf4j.LoggerFactory

import org.apache.mxnet.NativeResource
import org.apache.mxnet.internal.jni.EngineNatives
import org.apache.mxnet.internal.settings.Management

/**
 * Frees the resources that have become unreachable. The garbage collector does not see native memory, so
 * growth there prompts a collection, as the JDK does for direct buffers.
 */
private[mxnet] object Reclaimer {
  private val LeastByteGrowth = 256L << 20
  private val LeastObjectGrowth = 250000L
  private val IdleMillis = 10000L

  val unreachable: ReferenceQueue[NativeResource] = new ReferenceQueue

  private val warnedKinds = ConcurrentHashMap.newKeySet[String]()
  @volatile private var byteLimit = LeastByteGrowth
  @volatile private var objectLimit = LeastObjectGrowth

  /** Guarded by the ledger's lock. */
  private var isRunning = false

  /** The thread ends once nothing is live, so that it never pins a discarded class loader. */
  def ensureRunning(): Unit = if (!isRunning) {
    val thread = new Thread(null, () => reclaimUntilIdle(), "remx-reclaimer", 0, false)
    thread.setDaemon(true)
    thread.setContextClassLoader(null)
    thread.start()
    isRunning = true
  }

  def collectIfGrown(liveObjects: Int): Unit =
    if (hasGrown(liveObjects)) synchronized(if (hasGrown(Ledger.size)) collect())

  /** Collects garbage, and has freed what was unreachable by the time it returns. */
  def collect(): Unit = synchronized {
    runGarbageCollector()
    Ledger.records.filter(_.get == null).foreach(reclaim)
    // The limits follow what is really in use, so a growing program pays for few collections.
    val (bytes, objects) = (EngineNatives.liveBytes(), Ledger.size.toLong)
    byteLimit = bytes + math.max(bytes, LeastByteGrowth)
    objectLimit = objects + math.max(objects, LeastObjectGrowth)
  }

  private def hasGrown(liveObjects: Int): Boolean =
    liveObjects > objectLimit || EngineNatives.liveBytes() > byteLimit

  private def runGarbageCollector(): Unit = {
    val witness = new WeakReference(new Object)
    System.gc()
    // Under -XX:+DisableExplicitGC, that did nothing.
    if (witness.get != null)
      Try(Management.ifPresent.foreach(_.collectGarbage())).failed
        .foreach(logger.debug("Cannot prompt a garbage collection", _))
  }

  @tailrec private def reclaimUntilIdle(): Unit = {
    val next =
      try unreachable.remove(IdleMillis)
      catch { case _: InterruptedException => null }
    val goesOn = next match {
      case record: NativeResourceRef =>
        reclaim(record)
        true
      case _ =>
        Ledger.synchronized {
          isRunning = Ledger.size > 0
          isRunning
        }
    }
    if (goesOn) reclaimUntilIdle()
  }

  private def reclaim(record: NativeResourceRef): Unit = synchronized {
    val wasForgotten = record.scope == null && !record.isInternal
    if (Ledger.synchronized(Ledger.strike(record, new Release("the garbage collector")))) {
      Ledger.free(record)
      if (wasForgotten) warn(record)
    }
  }

  private def warn(record: NativeResourceRef): Unit = record.madeAt match {
    case Some(site) => logger.warn(s"$record was never disposed. It was made$site")
    case None if warnedKinds.add(record.kind) =>
      logger.warn(
        s"$record was never disposed, and was freed after a garbage collection. Use a ResourceScope, or close " +
          "it, to free memory promptly. Run with -Dmxnet.traceLeakedObjects=true to see where each was made."
      )
    case None => ()
  }

  private def logger = LoggerFactory.getLogger(classOf[NativeResource])
}
