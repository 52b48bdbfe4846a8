package org.apache.mxnet.infer.calls

import java.util.concurrent.{CompletableFuture, RejectedExecutionException, TimeoutException}
import java.util.concurrent.TimeUnit.NANOSECONDS

import scala.util.{Failure, Success, Try}

import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.{CallInterruptedException, ModelOptions}
import org.apache.mxnet.infer.loading.NativeModel

/**
 * Limits and counts the calls of one model.
 *
 * @param kind the public class that the model was opened as
 */
private[infer] final class ModelCalls(model: NativeModel, kind: String, options: ModelOptions) {
  val name: String = model.name
  val monitor: CallMonitor = new CallMonitor(name)
  private[calls] val threads: ModelThreads = new ModelThreads

  if (options.values.jmx && CallMonitor.hasModule("java.management"))
    model.ref.whenFreed = Beans.register(monitor, kind)

  /**
   * Runs `work` until it ends, this thread is interrupted, or the deadline passes. When this returns, so has `work`.
   *
   * The engine stops for an interrupt, but one sent for a timeout could not be told from the caller's own. So work with
   * a deadline runs on another thread, outside the caller's scopes.
   */
  def limited[A](deadline: Option[Deadline])(work: => A): A = {
    stopIfInterrupted()
    deadline.fold(interruptible(work))(elsewhere(_, interruptible(work)))
  }

  /** For the points between the engine's calls. */
  def stopIfInterrupted(): Unit = if (Thread.currentThread.isInterrupted) throw interrupted

  def close(): Unit = {
    model.close()
    threads.close()
  }

  /** An interrupt also shows as a wait for memory that was given up, or as a file that could not be read. */
  private def interruptible[A](work: => A): A =
    try work
    catch {
      case failure: CallInterruptedException => throw failure
      case failure: MXNetError if Thread.currentThread.isInterrupted => throw interrupted.initCause(failure)
    }

  private def elsewhere[A](deadline: Deadline, work: => A): A = {
    if (deadline.nanosLeft <= 0) throw deadline.missed(name)
    val (switch, outcome) = (new StopSwitch, new CompletableFuture[Try[A]])
    try threads.start(() => outcome.complete(ModelCalls.outcomeOf(switch.during(work))): Unit)
    catch { case _: RejectedExecutionException => throw model.ref.useAfterRelease }

    // Work that gets through regardless gives its result, which may have to be freed.
    def stopped(reason: => MXNetError): Try[A] = {
      switch.stop()
      outcome.join().recover { case _: CallInterruptedException => throw reason }
    }
    val result =
      try outcome.get(deadline.nanosLeft, NANOSECONDS)
      catch {
        case _: TimeoutException => stopped(deadline.missed(name))
        case _: InterruptedException =>
          Thread.currentThread.interrupt()
          stopped(interrupted)
      }
    result.get
  }

  private def interrupted = new CallInterruptedException(s"the call of the model $name was interrupted")
}

private[infer] object ModelCalls {

  /** Unlike `Try`, it hands on even an `OutOfMemoryError`, since somebody waits for the outcome. */
  def outcomeOf[A](work: => A): Try[A] =
    try Success(work)
    catch { case failure: Throwable => Failure(failure) }
}
