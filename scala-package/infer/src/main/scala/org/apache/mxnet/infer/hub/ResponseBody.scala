package org.apache.mxnet.infer.hub

import java.nio.ByteBuffer
import java.util.concurrent.{CompletableFuture, Flow, LinkedBlockingQueue, TimeUnit}

import scala.concurrent.duration.FiniteDuration
import scala.util.{Failure, Success, Try}

/** Reads a body with a limit on silence. The JDK's own streams wait for ever, and ignore interrupts. */
private[hub] final class ResponseBody(timeout: FiniteDuration)
    extends Flow.Subscriber[java.util.List[ByteBuffer]]
    with AutoCloseable {
  private val subscription = new CompletableFuture[Flow.Subscription]
  private val arrivals = new LinkedBlockingQueue[Try[Option[java.util.List[ByteBuffer]]]]

  def foreach(take: ByteBuffer => Unit): Unit =
    Iterator.continually(next()).takeWhile(_.nonEmpty).flatten.foreach(_.forEach(take(_)))

  private def next(): Option[java.util.List[ByteBuffer]] = {
    subscription.thenAccept(_.request(1))
    arrivals.poll(timeout.toMillis, TimeUnit.MILLISECONDS) match {
      case null => throw new Outage(s"the server sent nothing for $timeout")
      case Failure(cause) => throw new Outage(s"the connection broke (${cause.getMessage})")
      case Success(buffers) => buffers
    }
  }

  def close(): Unit = subscription.thenAccept(_.cancel())

  def onSubscribe(started: Flow.Subscription): Unit = subscription.complete(started)

  def onNext(buffers: java.util.List[ByteBuffer]): Unit = arrivals.add(Success(Some(buffers)))

  def onError(cause: Throwable): Unit = arrivals.add(Failure(cause))

  def onComplete(): Unit = arrivals.add(Success(None))
}
