package org.apache.mxnet.infer.families

import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.loading.{ModelFile, ModelFileNames, ModelFolder, NativeModel}
import org.apache.mxnet.infer.vision.PhotoDescription

/** A kind of model: which files it comes as, how they are read, and what they say about photos. */
private[infer] trait ModelFamily extends Serializable {
  def hasEpochs: Boolean = false

  /** An ONNX model's external data is not among them. */
  def fileNames(epoch: Int): ModelFileNames

  /** The model joins the current scope. */
  def read(folder: ModelFolder, epoch: Int): ModelFile

  /** Describes the graph even if it has operators that the engine lacks. */
  def survey(folder: ModelFolder, epoch: Int): Survey = Survey(read(folder, epoch).survey, None)

  /** What the `model` that was opened from `file` states about itself as a photo model. */
  def describe(folder: ModelFolder, model: NativeModel, file: ModelFile): PhotoDescription
}

/**
 * @param json see `ModelNatives.survey`
 * @param unreadWeights why a checkpoint's graph had to be described alone
 */
private[mxnet] final case class Survey(json: String, unreadWeights: Option[MXNetError])
