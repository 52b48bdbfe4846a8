package org.apache.mxnet.infer.families

import org.apache.mxnet.infer.loading.{ModelFolder, NativeModel}
import org.apache.mxnet.infer.vision._

/** DETR has the values that it was published with. */
private[infer] final class DetrDescription(folder: ModelFolder, model: NativeModel)
    extends NetworkDescription(folder, model) {
  override def framing: Either[String, Framing] = Right(Framing.Resized(DetrDescription.DetrSizing))

  override def takesAnyShape: Boolean = true

  override def scale: Option[PixelScale] = Some(PixelScale.ImageNet)
}

private[infer] object DetrDescription {

  /** A short edge of 800 and a long edge of at most 1333, as the model was trained. */
  object DetrSizing extends Sizing {
    private val ShortEdge = 800
    private val MaxLongEdge = 1333

    def apply(photo: Size): Size = {
      val (short, long) = (photo.shortEdge.toLong, photo.longEdge.toLong)
      if (long * ShortEdge <= short * MaxLongEdge)
        photo.withEdges(ShortEdge, (long * ShortEdge / short).toInt)
      else photo.withEdges(math.rint(short.toDouble * MaxLongEdge / long).toInt max 1, MaxLongEdge)
    }
  }
}
