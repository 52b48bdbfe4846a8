package org.apache.mxnet.infer.vision

import org.apache.mxnet.{DType, NDArray, Shape}
import org.apache.mxnet.infer.loading.{ModelFile, NativeModel}

/** What a model is fed for one photo: its pixels, and the `pixel_mask` that transformers' exports may want. */
private[infer] object PhotoInputs {
  private val Pixels = "pixel_values"
  private val Mask = "pixel_mask"

  def of(file: ModelFile): Seq[(String, DType.DType)] = {
    val names = file.inputs.map(_.name)
    val pixels = names.find(_ == Pixels).getOrElse(file.dataInput)
    (pixels +: names.filter(_ == Mask)).map(_ -> DType.Float32)
  }

  /** The extents that the model declares for a batch of photos, with -1 for free ones. */
  def declared(model: NativeModel): Vector[Int] =
    if (takesNoBatch(model)) 1 +: model.inputs.head.shape.toVector else model.inputs.head.shape.toVector

  /** @param photo the shape of a batch */
  def shapes(model: NativeModel, photo: Shape): Seq[Shape] = {
    val pixels = if (takesNoBatch(model)) Shape(photo.toVector.tail: _*) else photo
    // The graph scales the mask to its features, so some exports fix a size of their own.
    val masks = model.inputs.tail.map { mask =>
      val extents = Seq(photo(0), photo(2), photo(3)).zipWithIndex.map { case (usual, axis) =>
        mask.shape.toVector.lift(axis).filter(_ > 0).getOrElse(usual)
      }
      Shape(extents: _*)
    }
    pixels +: masks
  }

  /** New arrays join the current scope. No photo is padded, so the mask is all ones. */
  def arrays(model: NativeModel, photo: NDArray): Seq[NDArray] = {
    val wanted = shapes(model, photo.shape)
    val masks = wanted.tail.map(NDArray.ones(_, photo.context))
    (if (takesNoBatch(model)) photo.reshape(wanted.head) else photo) +: masks
  }

  /** The shapes of the outputs. Where one depends on the photo's content, it is the one that the model declares. */
  def outputShapes(model: NativeModel, photo: Shape): Vector[Shape] =
    model.outputShapes(shapes(model, photo)).zip(model.outputs).map { case (planned, output) =>
      if (planned.length == 0) output.shape else planned
    }

  /** As torchvision's detectors, which take a list of photos. */
  def takesNoBatch(model: NativeModel): Boolean = model.inputs.head.shape.toVector match {
    case Vector(3, _, _) | Vector(_, _, 3) => true
    case _ => false
  }
}
