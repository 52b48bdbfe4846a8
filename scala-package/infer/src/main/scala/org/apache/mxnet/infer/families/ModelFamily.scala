package org.apache.mxnet.infer.families

import org.apache.mxnet.Symbol
import org.apache.mxnet.infer.loading.{ModelFileNames, ModelFolder, NativeModel, Weights}
import org.apache.mxnet.infer.vision.PhotoDescription

/** A kind of model: which files it comes as, and how they become a graph, weights and a description. */
private[infer] trait ModelFamily extends Serializable {
  def fileNames(epoch: Int): ModelFileNames

  /** The graph, which joins the current scope. */
  def symbol(folder: ModelFolder): Symbol

  /** The graph as a symbol file, even if it has operators that the engine lacks. */
  def symbolJson(folder: ModelFolder): Array[Byte]

  /** The weights, which join the current scope. */
  def weights(folder: ModelFolder, epoch: Int): Weights

  /** What the opened `model` states about itself as a photo model. */
  def describe(folder: ModelFolder, model: NativeModel): PhotoDescription
}
