package org.apache.mxnet.infer

import java.awt.image.BufferedImage

import org.apache.mxnet.{Compat, Context, DType, DataDesc, NDArray, Shape}
import org.apache.mxnet.infer.families.GraphEvidence
import org.apache.mxnet.infer.legacy.{ImageInput, LabelledPredictor}
import org.apache.mxnet.infer.vision.{DetectorForm, Ranking}

/**
 * Finds objects with MXNet's preprocessing, which [[ImageClassifier]] describes. New code uses [[Detector]].
 *
 * The model gives either rows of class, score and corners, or GluonCV's ids, scores and boxes. Each object is
 * reported as its label and `Array(score, xmin, ymin, xmax, ymax)`, with corners as fractions of the image.
 * There is no threshold. One detector serves any number of threads, and belongs to no `ResourceScope`.
 *
 * @param modelPathPrefix  names `PREFIX-symbol.json` and `PREFIX-0000.params`, with `synset.txt` beside them
 * @param inputDescriptors the image input, in the layout `NCHW` or `NHWC`
 * @param contexts         the first of these runs the model
 * @param epoch            the number in the name of the params file
 */
class ObjectDetector(
    modelPathPrefix: String,
    inputDescriptors: scala.collection.IndexedSeq[DataDesc],
    contexts: Array[Context] = Context.cpu(),
    epoch: Option[Int] = Some(0)
) extends AutoCloseable {
  private val image = ImageInput.first(inputDescriptors)
  private val labelled = LabelledPredictor.open(modelPathPrefix, inputDescriptors, contexts, epoch) {
    opened =>
      formOf(opened)
      new GraphEvidence(opened.model).outputs(inputDescriptors.map(_.shape).toVector).classes
  }
  private val form = formOf(labelled.predictor)

  protected[infer] val inputShape: Shape = inputDescriptors.head.shape
  protected[infer] val predictor: PredictBase = labelled.predictor
  protected[infer] val synset: IndexedSeq[String] = labelled.labels
  protected[infer] val height: Int = image.size.height
  protected[infer] val width: Int = image.size.width

  /**
   * Finds the objects in one image.
   *
   * @param topK keeps this many, best first. Without it, all come in the model's order.
   * @return one list of objects
   */
  def imageObjectDetect(
      inputImage: BufferedImage,
      topK: Option[Int] = None
  ): IndexedSeq[IndexedSeq[(String, Array[Float])]] = imageBatchObjectDetect(Vector(inputImage), topK)

  /**
   * Finds the objects in a batch that the caller has prepared. The inputs are left alive.
   *
   * @param topK keeps this many for each image, best first. Without it, all come in the model's order.
   * @return a list of objects for each image
   */
  def objectDetectWithNDArray(
      input: scala.collection.IndexedSeq[NDArray],
      topK: Option[Int]
  ): IndexedSeq[IndexedSeq[(String, Array[Float])]] = withTemporaries {
    form.rows(labelled.predictor.predictToHost(input), image.layout.sizeOf(input.head.shape)).map { rows =>
      Ranking.bestIfAsked(rows, topK)(_(1).toDouble).map { row =>
        Labels.nameOf(synset, row(0).toInt, modelPathPrefix) -> row.takeRight(5)
      }
    }
  }

  /**
   * Finds the objects in any number of images, as one batch.
   *
   * @param topK keeps this many for each image, best first. Without it, all come in the model's order.
   * @return a list of objects for each image, in order
   */
  def imageBatchObjectDetect(
      inputBatch: Compat.Traversable[BufferedImage],
      topK: Option[Int] = None
  ): IndexedSeq[IndexedSeq[(String, Array[Float])]] =
    withTemporaries(objectDetectWithNDArray(Vector(image.batchOf(inputBatch, DType.Float32)), topK))

  /** Frees the model once the calls under way have ended. Later calls throw `IllegalStateException`. */
  def close(): Unit = labelled.predictor.close()

  private def formOf(opened: Predictor) =
    DetectorForm.byShapes(opened.outputShapes.map(_._2), modelPathPrefix)
}
