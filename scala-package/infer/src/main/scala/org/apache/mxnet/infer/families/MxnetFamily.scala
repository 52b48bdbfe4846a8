package org.apache.mxnet.infer.families

import java.nio.charset.StandardCharsets.UTF_8

import org.apache.mxnet.Symbol
import org.apache.mxnet.infer.{Labels, ModelSource}
import org.apache.mxnet.infer.loading.{ModelFileNames, ModelFolder, Weights}

/** MXNet's checkpoints: `STEM-symbol.json` and `STEM-0000.params`. */
@SerialVersionUID(1L)
private[infer] final case class MxnetFamily(stem: String) extends ModelFamily {
  private def symbolFile = ModelSource.symbolFile(stem)

  def fileNames(epoch: Int): ModelFileNames = ModelFileNames(
    Vector(symbolFile, ModelSource.paramsFile(stem, epoch)),
    Vector(ModelSource.SynsetFile, ModelSource.PreprocessorFile)
  )

  def symbol(folder: ModelFolder): Symbol =
    folder.parsed(symbolFile)(json => Symbol.loadJson(new String(json, UTF_8)))

  def symbolJson(folder: ModelFolder): Array[Byte] = folder.bytes(symbolFile)

  def weights(folder: ModelFolder, epoch: Int): Weights =
    folder.weights(ModelSource.paramsFile(stem, epoch), safetensors = false)

  def labels(folder: ModelFolder): Option[IndexedSeq[String]] =
    folder.find(ModelSource.SynsetFile).map(Labels.parse(_, folder.describe(ModelSource.SynsetFile)))
}
