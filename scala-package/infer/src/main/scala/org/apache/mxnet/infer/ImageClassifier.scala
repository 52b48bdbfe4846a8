package org.apache.mxnet.infer

import java.awt.image.BufferedImage
import java.io.File
import javax.imageio.ImageIO

import org.apache.mxnet.{Compat, Context, DType, DataDesc, NDArray, Shape}
import org.apache.mxnet.infer.legacy.ImageInput
import org.apache.mxnet.infer.vision.{InputLayout, Size}

/**
 * A [[Classifier]] for images, with MXNet's preprocessing: an image is stretched to the input's size by
 * nearest neighbour and fed as red, green and blue from 0 to 255. For anything else, use [[PhotoClassifier]].
 */
class ImageClassifier private (
    input: ImageInput,
    modelPathPrefix: String,
    descriptors: scala.collection.IndexedSeq[DataDesc],
    devices: Array[Context],
    savedEpoch: Option[Int]
) extends Classifier(modelPathPrefix, descriptors, devices, savedEpoch) {

  /** The parameters are those of [[Predictor]]. The input's layout is `NCHW` or `NHWC`. */
  def this(
      modelPathPrefix: String,
      inputDescriptors: scala.collection.IndexedSeq[DataDesc],
      contexts: Array[Context] = Context.cpu(),
      epoch: Option[Int] = Some(0)
  ) = this(ImageInput.first(inputDescriptors), modelPathPrefix, inputDescriptors, contexts, epoch)

  protected[infer] val inputLayout: String = descriptors.head.layout
  protected[infer] val inputShape: Shape = descriptors.head.shape
  protected[infer] val batch: Int = inputShape(inputLayout.indexOf('N'))
  protected[infer] val channel: Int = inputShape(inputLayout.indexOf('C'))
  protected[infer] val height: Int = input.size.height
  protected[infer] val width: Int = input.size.width

  /** The name and shape of each output. */
  def outputShapes: IndexedSeq[(String, Shape)] = predictor.outputShapes

  /** Classifies one image. The result has one list: all classes in order, or the `topK` best. */
  def classifyImage(
      inputImage: BufferedImage,
      topK: Option[Int] = None,
      dType: DType.DType = DType.Float32
  ): IndexedSeq[IndexedSeq[(String, Float)]] = classifyImageBatch(Vector(inputImage), topK, dType)

  /** Classifies any number of images as one batch, and gives a list for each, in order. */
  def classifyImageBatch(
      inputBatch: Compat.Traversable[BufferedImage],
      topK: Option[Int] = None,
      dType: DType.DType = DType.Float32
  ): IndexedSeq[IndexedSeq[(String, Float)]] =
    withTemporaries(classifyWithNDArray(Vector(input.batchOf(inputBatch, dType)), topK))
}

object ImageClassifier {

  /** A copy of `img`, stretched by nearest neighbour and drawn over black. */
  def reshapeImage(img: BufferedImage, newWidth: Int, newHeight: Int): BufferedImage =
    ImageInput.stretch(img, Size(newWidth, newHeight))

  /** The image's red, green and blue planes, from 0 to 255, as an array of `inputImageShape`. */
  def bufferedImageToPixels(
      resizedImage: BufferedImage,
      inputImageShape: Shape,
      dType: DType.DType = DType.Float32
  ): NDArray = ImageInput.toArray(resizedImage, inputImageShape, InputLayout.Planes, dType)

  /** `ImageIO.read`: null for an unknown format, and no EXIF rotation. [[Photo.file]] does better. */
  def loadImageFromFile(inputImagePath: String): BufferedImage = ImageIO.read(new File(inputImagePath))

  /** [[loadImageFromFile]] for each path. */
  def loadInputBatch(inputImagePaths: List[String]): Compat.Traversable[BufferedImage] =
    inputImagePaths.map(loadImageFromFile)
}
