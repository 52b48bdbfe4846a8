package org.apache.mxnet.infer.families

import java.nio.charset.StandardCharsets.UTF_8

import org.apache.mxnet.Symbol
import org.apache.mxnet.infer.{Detr, DetrConfig, DetrGraph, ModelSource}
import org.apache.mxnet.infer.loading.{ModelFileNames, ModelFolder, Weights}

/** DETR in the hub's layout. remx builds its graph from the configuration. */
@SerialVersionUID(1L)
private[infer] case object DetrFamily extends ModelFamily {
  def fileNames(epoch: Int): ModelFileNames =
    ModelFileNames(Vector(Detr.ConfigFile, Detr.WeightsFile), Vector(ModelSource.PreprocessorFile))

  def symbol(folder: ModelFolder): Symbol = new DetrGraph(config(folder)).build()

  def symbolJson(folder: ModelFolder): Array[Byte] = symbol(folder).toJson.getBytes(UTF_8)

  def weights(folder: ModelFolder, epoch: Int): Weights = folder.weights(Detr.WeightsFile, safetensors = true)

  def labels(folder: ModelFolder): Option[IndexedSeq[String]] = Some(config(folder).labels)

  private def config(folder: ModelFolder) =
    DetrConfig.parse(folder.bytes(Detr.ConfigFile), folder.describe(Detr.ConfigFile))
}
