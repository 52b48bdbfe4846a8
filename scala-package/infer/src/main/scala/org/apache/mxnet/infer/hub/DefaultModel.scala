package org.apache.mxnet.infer.hub

import org.apache.mxnet.infer.{Detr, ModelSource}
import org.apache.mxnet.infer.loading.ModelFileNames

/** A model that opens without being named. All are under the Apache-2.0 licence. */
private[mxnet] sealed abstract class DefaultModel extends Serializable {
  def published: PinnedModel
}

private[mxnet] object DefaultModel {
  @SerialVersionUID(1L)
  case object Detector extends DefaultModel {
    def published: PinnedModel = Detr.Published
  }

  /** About as accurate on ImageNet as ViT-Base, for a quarter of the work and a third of the download. */
  @SerialVersionUID(1L)
  case object Classifier extends DefaultModel {
    def published: PinnedModel = new PinnedModel(
      "microsoft/resnet-50",
      "34c2154c194f829b11125337b98c8f5f9965ff19",
      ModelFileNames.Config -> Blob("30289c9792e668d73c991829c8842977e2b90539", Some(69556L)),
      ModelSource.PreprocessorFile -> Blob("9a46cca81138ce49069d63f688ae5750882df07e", Some(266L)),
      ModelFileNames.Safetensors ->
        Blob("9c6061af1f450bb0847e529fd742aa5066017be379c71bbf5546b198e5b13a1e", Some(102482854L))
    )
  }

  /** Trained without labels, so its features are not tied to one list of classes. */
  @SerialVersionUID(1L)
  case object Embedder extends DefaultModel {
    def published: PinnedModel = new PinnedModel(
      "facebook/dinov2-small",
      "ed25f3a31f01632728cabb09d1542f84ab7b0056",
      ModelFileNames.Config -> Blob("5664b325e6258d3960fad8c4c1cff958f3cc2272", Some(547L)),
      ModelSource.PreprocessorFile -> Blob("ff5b47c2edcd1d3556d63c01a65d93b58b9efce1", Some(436L)),
      ModelFileNames.Safetensors ->
        Blob("ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1", Some(88249960L))
    )
  }
}
