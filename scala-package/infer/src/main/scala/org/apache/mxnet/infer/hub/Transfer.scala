package org.apache.mxnet.infer.hub

import java.nio.channels.FileChannel

import scala.annotation.tailrec
import scala.concurrent.duration._
import scala.util.{Failure, Success, Try}

import org.apache.mxnet.infer.ProgressBar
import org.apache.mxnet.internal.closing
import org.slf4j.LoggerFactory

/** Gets answers from the hub in spite of outages. */
private[hub] final class Transfer(settings: HubSettings, sleep: FiniteDuration => Unit) {
  import Transfer._

  private val connection = new Connection(settings)

  /** Asks once, for a caller that has the cache to fall back on. */
  def describeQuickly(file: HubFile): (String, Blob) = connection.describe(file, settings.metadataTimeout)

  def describe(file: HubFile): (String, Blob) =
    retrying(file, () => 0L)(connection.describe(file, settings.metadataTimeout.max(1.minute)))

  /** Completes whatever `content` holds already, so that it is `blob`. */
  def download(file: HubFile, blob: Blob, content: FileChannel): Unit = {
    val resumes = content.size > 0
    try {
      if (!(resumes && blob.size.exists(_ <= content.size))) retrying(file, () => content.size) {
        append(file, blob, content)
      }
      blob.faultIn(content).foreach(fault => throw new WrongContent(fault))
    } catch {
      case failure: HubFailure if spoilsContent(failure) =>
        content.truncate(0)
        // The fault may lie in what an earlier process left.
        if (resumes) download(file, blob, content) else throw failure
    }
  }

  private def append(file: HubFile, blob: Blob, content: FileChannel): Unit =
    connection.get(file, content.size) { (start, body) =>
      content.truncate(start).position(start)
      val title = s"Downloading ${file.name}"
      closing(new ProgressBar(title, blob.size.getOrElse(0L), bytes => s"${bytes / 1000000} MB")) { bar =>
        val showsProgress = settings.showsProgress && blob.size.nonEmpty
        for (bytes <- body) {
          for (size <- blob.size if content.position() + bytes.remaining > size)
            throw new WrongContent(s"it is longer than the $size bytes expected")
          while (bytes.hasRemaining) content.write(bytes)
          if (showsProgress) bar.update(content.position())
        }
      }
      for (size <- blob.size if content.size < size)
        throw new Outage(s"it ended after ${content.size} of $size bytes")
    }

  /** An attempt that gets further than any before it starts the count of retries again. */
  private def retrying[A](file: HubFile, progress: () => Long)(attempt: => A): A = {
    @tailrec def loop(pauses: List[FiniteDuration], furthest: Long): A = Try(attempt) match {
      case Success(result) => result
      case Failure(outage: Outage) =>
        val left = if (progress() > furthest) Pauses else pauses
        val pause =
          left.headOption.map(_.max(outage.retryAfter.getOrElse(Duration.Zero))).getOrElse(throw outage)
        if (pause > LongestPause) throw new Outage(s"${outage.getMessage}; try again in $pause")
        log.warn(s"$file: ${outage.getMessage}; trying again in $pause")
        sleep(pause)
        loop(left.tail, furthest.max(progress()))
      case Failure(other) => throw other
    }
    loop(Pauses, progress())
  }
}

private object Transfer {
  private val log = LoggerFactory.getLogger(classOf[Hub])

  private val Pauses = List(1, 2, 4, 8, 8).map(_.seconds)

  /** The hub counts requests in windows of five minutes. */
  private val LongestPause = 6.minutes

  private def spoilsContent(failure: HubFailure): Boolean = failure match {
    case refusal: Refusal => refusal.rejectsRange
    case _ => failure.isInstanceOf[WrongContent]
  }
}
