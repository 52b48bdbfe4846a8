package org.apache.mxnet.infer.calls

import jdk.jfr._

import org.apache.mxnet.infer.ModelMXBean

/** Flight Recorder's record of one call. Only this file needs the module `jdk.jfr`. */
@Name("org.apache.mxnet.ModelCall")
@Label("Model Call")
@Category(Array("remx"))
@StackTrace(false)
private[calls] final class CallEvent extends Event {
  @Label("Model") var model: String = _

  @Label("Outcome") var outcome: String = _

  @Label("Queue Length") var queueLength: Int = _

  @Label("Native Memory") @DataAmount var nativeBytes: Long = _
}

private[calls] object CallEvent {

  /** What ends the event with an outcome. Until the recorder is in use, this loads and allocates nothing. */
  def begin(metrics: ModelMXBean): Option[String => Unit] =
    if (!FlightRecorder.isInitialized) None
    else {
      val event = new CallEvent
      event.begin()
      Some { outcome =>
        event.end()
        if (event.shouldCommit) {
          event.model = metrics.getModel
          event.outcome = outcome
          event.queueLength = metrics.getQueueLength
          event.nativeBytes = metrics.getNativeBytes
          event.commit()
        }
      }
    }
}
