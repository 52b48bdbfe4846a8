package org.apache.mxnet.infer

import java.util.Optional

import org.apache.mxnet.UnreadableImageException

/** One photo among many, with its answer or else the reason why it could not be read. */
final class PhotoResult[A] private[infer] (
    val photo: Photo,
    val answer: Optional[A],
    val failure: Optional[UnreadableImageException]
) {

  /** The answer. If there is none, this throws the `failure`. */
  def get(): A = if (answer.isPresent) answer.get else throw failure.get

  override def toString: String =
    s"PhotoResult(${photo.name}, ${if (answer.isPresent) get() else failure.get})"
}
