package org.apache.mxnet.infer.calls

import java.time.Duration
import java.util.concurrent.TimeUnit.NANOSECONDS

import org.apache.mxnet.infer.{CallOptions, CallTimeoutException}

/** The moment at which a call that begins now has used up its `timeout`. */
private[infer] final class Deadline(timeout: Duration) {
  private val start = System.nanoTime

  def nanosLeft: Long = NANOSECONDS.convert(timeout) - (System.nanoTime - start)

  def missed(model: String): CallTimeoutException =
    new CallTimeoutException(s"the model $model gave no answer within ${timeout.toMillis} ms")
}

private[infer] object Deadline {
  def of(options: CallOptions): Option[Deadline] = {
    require(options != null, "the call's options are null")
    options.values.timeout.map(new Deadline(_))
  }
}
