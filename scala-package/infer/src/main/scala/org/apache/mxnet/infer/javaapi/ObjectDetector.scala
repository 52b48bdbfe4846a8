package org.apache.mxnet.infer.javaapi

import java.awt.image.BufferedImage

import scala.language.implicitConversions

import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.infer
import org.apache.mxnet.infer.ImageClassifier
import org.apache.mxnet.javaapi.{Context, DataDesc, NDArray, Shape}

/** The Java form of `infer.ObjectDetector`. One detector serves any number of threads at once. */
class ObjectDetector private[mxnet] (val objDetector: infer.ObjectDetector) extends AutoCloseable {

  /** Opens `PREFIX-symbol.json`, the params file of `epoch`, and the `synset.txt` beside them. */
  def this(
      modelPathPrefix: String,
      inputDescriptors: java.lang.Iterable[DataDesc],
      contexts: java.lang.Iterable[Context],
      epoch: Int
  ) = this(
    new infer.ObjectDetector(
      modelPathPrefix,
      JavaForms.descs(inputDescriptors),
      JavaForms.contexts(contexts),
      Some(epoch)
    )
  )

  /** One list, of the `topK` best objects in the image. */
  def imageObjectDetect(
      inputImage: BufferedImage,
      topK: Int
  ): java.util.List[java.util.List[ObjectDetectorOutput]] =
    outputs(objDetector.imageObjectDetect(inputImage, Some(topK)))

  /** The `topK` best objects in each image of a batch that the caller has prepared. */
  def objectDetectWithNDArray(
      input: java.lang.Iterable[NDArray],
      topK: Int
  ): java.util.List[java.util.List[ObjectDetectorOutput]] =
    outputs(objDetector.objectDetectWithNDArray(JavaForms.arrays(input), Some(topK)))

  /** The `topK` best objects in each image, in order. */
  def imageBatchObjectDetect(
      inputBatch: java.lang.Iterable[BufferedImage],
      topK: Int
  ): java.util.List[java.util.List[ObjectDetectorOutput]] =
    outputs(objDetector.imageBatchObjectDetect(inputBatch.asScala.toVector, Some(topK)))

  /** Applies an implicit conversion to each element. */
  def convert[B, A](l: scala.collection.IndexedSeq[A])(implicit conversion: A => B): IndexedSeq[B] =
    l.toVector.map(conversion)

  /** Frees the model once the calls under way have ended. */
  def close(): Unit = objDetector.close()

  private def outputs(images: IndexedSeq[IndexedSeq[(String, Array[Float])]]) =
    JavaForms.listOf(images.map { objects =>
      JavaForms.listOf(objects.map { case (label, values) => new ObjectDetectorOutput(label, values) })
    })
}

object ObjectDetector {

  /** `ImageIO.read`: null for an unknown format, and no EXIF rotation. */
  def loadImageFromFile(inputImagePath: String): BufferedImage =
    ImageClassifier.loadImageFromFile(inputImagePath)

  /** A copy of `img`, stretched by nearest neighbour and drawn over black. */
  def reshapeImage(img: BufferedImage, newWidth: Int, newHeight: Int): BufferedImage =
    ImageClassifier.reshapeImage(img, newWidth, newHeight)

  /** The image's red, green and blue planes, from 0 to 255, as an array of `inputImageShape`. */
  def bufferedImageToPixels(resizedImage: BufferedImage, inputImageShape: Shape): NDArray =
    NDArray.fromNDArray(ImageClassifier.bufferedImageToPixels(resizedImage, inputImageShape.shape))

  /** [[loadImageFromFile]] for each path. */
  def loadInputBatch(inputImagePaths: java.lang.Iterable[String]): java.util.List[BufferedImage] =
    JavaForms.listOf(inputImagePaths.asScala.map(loadImageFromFile))

  /** Wraps a Scala detector. */
  implicit def fromObjectDetector(OD: infer.ObjectDetector): ObjectDetector = new ObjectDetector(OD)

  /** The Scala detector inside. */
  implicit def toObjectDetector(jOD: ObjectDetector): infer.ObjectDetector = jOD.objDetector
}
