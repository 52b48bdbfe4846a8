package org.apache.mxnet.infer.families

import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.ModelSource
import org.apache.mxnet.infer.loading.{ModelFile, ModelFileNames, ModelFolder, NativeModel}
import org.apache.mxnet.infer.vision.PhotoDescription
import org.apache.mxnet.internal.jni.{ModelNatives, Native}

/** Safetensors in the hub's layout. The engine builds the graph that `config.json` describes. */
@SerialVersionUID(1L)
private[infer] final case class NetworkFamily(weightsFile: String = ModelFileNames.Safetensors)
    extends ModelFamily {
  def fileNames(epoch: Int): ModelFileNames =
    ModelFileNames(Vector(ModelFileNames.Config, weightsFile), Vector(ModelSource.PreprocessorFile))

  def read(folder: ModelFolder, epoch: Int): ModelFile = {
    val config = folder.bytes(ModelFileNames.Config)
    folder.naming(ModelFileNames.Config)(NetworkFamily.refusal(config).foreach(failure => throw failure))
    val weights = folder.weights(weightsFile, safetensors = true)
    folder.naming(ModelFileNames.Config)(
      new ModelFile(Native.call(ModelNatives.networkFile(config, weights.handle)))
    )
  }

  def describe(folder: ModelFolder, model: NativeModel, file: ModelFile): PhotoDescription =
    NetworkDescription.of(folder, model)
}

private[infer] object NetworkFamily {

  /** Why the engine cannot build the architecture that a `config.json` names. */
  def refusal(config: Array[Byte]): Option[MXNetError] =
    try {
      Native.call(ModelNatives.checkNetwork(config))
      None
    } catch { case failure: MXNetError if failure.getClass == classOf[MXNetError] => Some(failure) }
}
