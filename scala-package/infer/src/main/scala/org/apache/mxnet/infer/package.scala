package org.apache.mxnet

import org.apache.mxnet.internal.jni.Native

/**
 * Runs trained models.
 *
 * [[infer.Detector]] and [[infer.PhotoClassifier]] go from a photo to typed answers, and [[infer.Predictor]]
 * from tensors to tensors. [[infer.ObjectDetector]], [[infer.ImageClassifier]] and [[infer.Classifier]] serve
 * programs written for MXNet.
 */
package object infer {

  /** `scala.util.Using`, which Scala 2.12 lacks. */
  private[mxnet] def closing[R <: AutoCloseable, A](resource: R)(use: R => A): A =
    try use(resource)
    finally resource.close()

  /**
   * Runs one request and frees all that it made, its result unexamined. When memory is short the request
   * gives back what it holds, waits for others to finish, and starts again.
   */
  private[mxnet] def withTemporaries[A](request: => A): A =
    Native.call(closing(new ResourceScope)(_ => request))

  /** Hands on what `finish` makes of `resource`, or closes it if there is nothing to hand on. */
  private[mxnet] def closingOnFailure[R <: AutoCloseable, A](resource: R)(finish: R => A): A =
    try finish(resource)
    catch {
      case failure: Throwable =>
        resource.close()
        throw failure
    }
}
