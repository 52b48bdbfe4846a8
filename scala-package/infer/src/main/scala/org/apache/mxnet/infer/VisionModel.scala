package org.apache.mxnet.infer

import java.awt.Dimension
import java.util.Optional

import org.apache.mxnet.infer.vision.PhotoModel

/** What [[Detector]], [[PhotoClassifier]] and [[PhotoEmbedder]] have in common. */
abstract class VisionModel private[infer] (model: PhotoModel[_]) extends AutoCloseable {

  /** The size in which the model sees every photo. It is empty if that depends on the photo. */
  def inputSize: Optional[Dimension] =
    model.inputSize.fold(Optional.empty[Dimension])(size =>
      Optional.of(new Dimension(size.width, size.height))
    )

  /** Runs a made-up photo, so that the first call need not plan or load code. It does not count in `metrics`. */
  def warmUp(): Unit = model.warmUp()

  /** A live view of this model's calls, the same as JMX shows. */
  def metrics: ModelMXBean = model.metrics

  /**
   * Frees the model once the calls under way have ended. Futures that are still pending fail with
   * `IllegalStateException`, as do later calls.
   */
  def close(): Unit = model.close()

  /**
   * The native memory that one call needs, for the largest photo of usual proportions. Unless `withBatching` asks for
   * them, batches on the CPU take only memory that is spare.
   */
  private[mxnet] def callBytes: Long = model.callBytes

  /** The labels, unless they are only class numbers. */
  private[mxnet] def classNames: Option[IndexedSeq[String]] = model.classes.flatMap(_.names)

  /** Throws what a call would throw if the options cannot apply. */
  private[mxnet] def requireApplicable(options: CallOptions): Unit = model.requireApplicable(options)
}
