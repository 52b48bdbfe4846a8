package org.apache.mxnet.infer

import java.nio.file.Path

import org.apache.mxnet.infer.hub.{Blob, Hub, PinnedModel}
import org.apache.mxnet.infer.loading.ModelFileNames

/** The default model: `facebook/detr-resnet-50` (Apache-2.0), which knows the 80 classes of COCO. */
object Detr {
  private[mxnet] val ConfigFile: String = ModelFileNames.Config
  private[mxnet] val WeightsFile: String = ModelFileNames.Safetensors

  private[mxnet] val Published: PinnedModel = new PinnedModel(
    "facebook/detr-resnet-50",
    "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    ConfigFile -> Blob("8e72455267269939d4666a169a4240311bd02ab7", Some(4592L)),
    WeightsFile -> Blob("830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81", Some(166587896L))
  )

  /**
   * The folder in the user's cache that holds the model, which is downloaded first if it is missing or damaged.
   * The cache and the variables, such as `HF_HOME` and `HF_ENDPOINT`, are those of Python's `huggingface_hub`.
   */
  def download(): Path = Published.cached(new Hub)

  /**
   * Puts the model into `folder`, for hosts without a network, and returns that folder. A different file of the
   * same name is not replaced: that is an `IllegalArgumentException`.
   */
  def download(folder: Path): Path = {
    Published.saveTo(folder, new Hub, overwrite = false)
    folder
  }
}
