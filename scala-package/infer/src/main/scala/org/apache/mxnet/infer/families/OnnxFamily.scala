package org.apache.mxnet.infer.families

import org.apache.mxnet.infer.ModelSource
import org.apache.mxnet.infer.loading.{ModelFile, ModelFileNames, ModelFolder, NativeModel}
import org.apache.mxnet.infer.vision.PhotoDescription

/** An ONNX file, perhaps in a subfolder such as the hub's `onnx`. Its descriptions lie in the folder itself. */
@SerialVersionUID(1L)
private[infer] final case class OnnxFamily(file: String) extends ModelFamily {
  def fileNames(epoch: Int): ModelFileNames =
    ModelFileNames(
      Vector(file),
      Vector(ModelFileNames.Config, ModelSource.PreprocessorFile, ModelSource.SynsetFile)
    )

  def read(folder: ModelFolder, epoch: Int): ModelFile = folder.onnx(file)

  def describe(folder: ModelFolder, model: NativeModel, file: ModelFile): PhotoDescription =
    if (UltralyticsDescription.suits(model.metadata)) new UltralyticsDescription(model)
    else new OnnxDescription(folder, model, file)
}
