package org.apache.mxnet.spark

import java.util.concurrent.{Future, ScheduledThreadPoolExecutor}
import java.util.concurrent.TimeUnit.{MILLISECONDS, SECONDS}
import java.util.concurrent.atomic.AtomicLong

import scala.collection.mutable
import scala.concurrent.duration.FiniteDuration

import org.apache.mxnet.MXNetError

/** The open models of an executor. Tasks share them, and one that no task holds is closed after a while. */
private[spark] final class ModelCache {
  private val entries = mutable.Map.empty[AnyRef, Entry]

  /** The entries that no task holds, longest idle first, each with its appointment to be closed. */
  private val idle = mutable.LinkedHashMap.empty[Entry, Future[_]]
  private val loadCount = new AtomicLong

  private val timer = new ScheduledThreadPoolExecutor(1, Tasks.daemons("remx-model-cache"))
  timer.setRemoveOnCancelPolicy(true)
  timer.setKeepAliveTime(10, SECONDS)
  timer.allowCoreThreadTimeOut(true)

  /** How many models have been opened so far. */
  def loads: Long = loadCount.get

  /** Callers with the same key wait for one `open`. If that fails, the next of them tries. */
  def lease[M <: AutoCloseable](key: AnyRef, idleTime: FiniteDuration)(open: => M): ModelCache.Lease[M] = {
    val entry = acquire(key)
    try new ModelCache.Lease(entry.model(load(open)).asInstanceOf[M], () => release(entry, idleTime))
    catch {
      case failure: Throwable =>
        release(entry, idleTime)
        throw failure
    }
  }

  /** Closes the models that no task holds, but for the `keep` last used. */
  def closeIdle(keep: Int): Unit = synchronized(idle.keys.toVector.dropRight(keep).foreach(closeIfIdle))

  private def load(open: => AutoCloseable): AutoCloseable = {
    closeIdle(keep = ModelCache.IdleBesideNew)
    // Under `remx.maxBytes`, the idle models may be all that stands in the way.
    val model =
      try open
      catch {
        case _: MXNetError if synchronized(idle.nonEmpty) =>
          closeIdle(keep = 0)
          open
      }
    loadCount.incrementAndGet()
    model
  }

  private def acquire(key: AnyRef): Entry = synchronized {
    val entry = entries.getOrElseUpdate(key, new Entry(key))
    idle.remove(entry).foreach(_.cancel(false))
    entry.users += 1
    entry
  }

  private def release(entry: Entry, idleTime: FiniteDuration): Unit = synchronized {
    entry.users -= 1
    if (entry.users == 0 && entry.opened.isEmpty) entries -= entry.key
    else if (entry.users == 0) {
      val expiry: Runnable = () => closeIfIdle(entry)
      idle(entry) = timer.schedule(expiry, idleTime.toMillis, MILLISECONDS)
    }
  }

  private def closeIfIdle(entry: Entry): Unit = synchronized {
    for (appointment <- idle.remove(entry)) {
      appointment.cancel(false)
      entries -= entry.key
      entry.opened.foreach(_.close())
    }
  }

  private final class Entry(val key: AnyRef) {
    var users = 0
    @volatile var opened: Option[AutoCloseable] = None

    /** Locks this entry only, so that a slow load holds up no other model. */
    def model(open: => AutoCloseable): AutoCloseable = synchronized {
      if (opened.isEmpty) opened = Some(open)
      opened.get
    }
  }
}

private[spark] object ModelCache {
  val shared = new ModelCache

  /** A sweep over models or options must not pile them up, while stages that take turns must not reload. */
  private val IdleBesideNew = 2

  final class Lease[M](val model: M, release: () => Unit) extends AutoCloseable {
    def close(): Unit = release()
  }
}
