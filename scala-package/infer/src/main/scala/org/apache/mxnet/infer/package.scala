package org.apache.mxnet

import org.apache.mxnet.internal.closing
import org.apache.mxnet.internal.jni.Native

/**
 * Runs trained models.
 *
 * [[infer.Detector]] and [[infer.PhotoClassifier]] go from a photo to typed answers, and [[infer.Predictor]]
 * from tensors to tensors. [[infer.ObjectDetector]], [[infer.ImageClassifier]] and [[infer.Classifier]] serve
 * programs written for MXNet.
 */
package object infer {

  /**
   * Runs one request and frees all that it made, its result unexamined. When memory is short the request
   * gives back what it holds, waits for others to finish, and starts again.
   */
  private[mxnet] def withTemporaries[A](request: => A): A =
    Native.call(closing(new ResourceScope)(_ => request))
}
