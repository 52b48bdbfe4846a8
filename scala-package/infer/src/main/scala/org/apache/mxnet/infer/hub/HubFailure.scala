package org.apache.mxnet.infer.hub

import scala.concurrent.duration.FiniteDuration

/** Why a file did not come. A fault of the local disk is an `IOException` instead, and is never retried. */
private[hub] sealed abstract class HubFailure(reason: String) extends Exception(reason)

/** A fault that may pass, perhaps after a time that the server names. */
private[hub] final class Outage(reason: String, val retryAfter: Option[FiniteDuration] = None)
    extends HubFailure(reason)

/** The server's no. `code` is the hub's `X-Error-Code`, which mirrors leave out. */
private[hub] final class Refusal(
    reason: String,
    status: Int,
    val code: Option[String],
    val commit: Option[String]
) extends HubFailure(reason) {
  def meansNoSuchFile: Boolean = status == 404 && code.forall(_ == "EntryNotFound")

  def rejectsRange: Boolean = status == 416
}

/** The content is not what the checksum or the size says. */
private[hub] final class WrongContent(reason: String) extends HubFailure(reason)

/** An answer, or a connection, that no retry would improve. */
private[hub] final class Unusable(reason: String) extends HubFailure(reason)
