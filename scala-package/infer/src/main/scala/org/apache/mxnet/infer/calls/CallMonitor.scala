package org.apache.mxnet.infer.calls

import java.util.concurrent.{CancellationException, RejectedExecutionException}

import scala.util.{Failure, Try}

import org.apache.mxnet.{NativeMemory, UnreadableImageException}
import org.apache.mxnet.infer.{CallInterruptedException, CallTimeoutException, ModelMXBean}
import org.apache.mxnet.internal.jni.{EngineNatives, NativeMemoryExhausted}
import org.apache.mxnet.internal.memory.ThreadState

/** Counts one model's calls. JMX holds on to it, so it must not refer to the model. */
private[infer] final class CallMonitor(model: String) extends ModelMXBean {
  import CallMonitor._

  private var calls, failures, timeouts, refusals, batched = 0L
  private var active = 0
  private val latestNanos = new Array[Long](Window)
  @volatile private[calls] var queued: Int = 0

  /** One call, from now until it is ended, which may happen on another thread. */
  final class Span private[CallMonitor] () {
    private val start = System.nanoTime
    private val event = newEvent()

    def end(outcome: Try[_]): Unit = {
      val failure = outcome.fold[Option[Throwable]](Some(_), _ => None)
      record(failure, System.nanoTime - start)
      event.foreach(_(outcomeName(failure)))
    }
  }

  def begin(): Span = {
    synchronized(active += 1)
    new Span
  }

  def counted[A](call: => A): A = {
    val span = begin()
    val outcome = ModelCalls.outcomeOf(call)
    outcome match {
      // The request around this call waits for memory, and then makes it again.
      case Failure(_: NativeMemoryExhausted) if ThreadState.current.callDepth > 0 => synchronized(active -= 1)
      case _ => span.end(outcome)
    }
    outcome.get
  }

  def refusal(reason: String): RejectedExecutionException = {
    synchronized(refusals += 1)
    newEvent().foreach(_("refused"))
    new RejectedExecutionException(s"the model $model is busy: $reason")
  }

  def countBatch(photos: Int): Unit = synchronized(batched += photos)

  def getModel: String = model
  def getCalls: Long = synchronized(calls)
  def getFailures: Long = synchronized(failures)
  def getTimeouts: Long = synchronized(timeouts)
  def getRefusals: Long = synchronized(refusals)
  def getActiveCalls: Int = synchronized(active)
  def getQueueLength: Int = queued
  def getBatchedCalls: Long = synchronized(batched)
  def getMedianLatencyMillis: Double = latency(0.5)
  def getP99LatencyMillis: Double = latency(0.99)
  def getMaxLatencyMillis: Double = latency(1)

  /** Not through `Native.call`, which may wait for memory. */
  def getNativeBytes: Long = EngineNatives.liveBytes()
  def getMaxNativeBytes: Long = NativeMemory.maxBytes

  private def record(failure: Option[Throwable], nanos: Long): Unit = synchronized {
    if (failure.isEmpty) latestNanos(((calls - failures) % Window).toInt) = nanos else failures += 1
    if (failure.exists(_.isInstanceOf[CallTimeoutException])) timeouts += 1
    calls += 1
    active -= 1
  }

  private def latency(share: Double): Double = {
    val nanos = synchronized(latestNanos.take(math.min(calls - failures, Window.toLong).toInt)).sorted
    if (nanos.isEmpty) 0 else nanos(math.ceil(share * nanos.length).toInt - 1) / 1e6
  }

  private def newEvent(): Option[String => Unit] = if (HasRecorder) CallEvent.begin(this) else None
}

private[calls] object CallMonitor {
  private val Window = 1024
  private val HasRecorder = hasModule("jdk.jfr")

  /** A runtime made by `jlink` may lack it, and then no class that uses it may be loaded. */
  def hasModule(name: String): Boolean = ModuleLayer.boot.findModule(name).isPresent

  private def outcomeName(failure: Option[Throwable]): String = failure.fold("answered") {
    case _: UnreadableImageException => "unreadable"
    case _: CallTimeoutException => "timed out"
    case _: CallInterruptedException => "interrupted"
    case _: CancellationException => "cancelled"
    case _ => "failed"
  }
}
