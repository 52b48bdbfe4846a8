package org.apache.mxnet.infer

import scala.util.Try

import org.apache.mxnet.MXNetError
import org.apache.mxnet.internal.jni.{ModelNatives, Native}

/** What the graph needs of a DETR `config.json`, so that fine-tuned copies of the model run too. */
private[infer] final case class DetrConfig(
    labels: Vector[String],
    blocksPerStage: Seq[Int],
    width: Int,
    queries: Int,
    encoder: DetrConfig.Stack,
    decoder: DetrConfig.Stack
)

private[infer] object DetrConfig {
  final case class Stack(layers: Int, heads: Int, hiddenWidth: Int)

  private val Backbones = Map("resnet50" -> Seq(3, 4, 6, 3), "resnet101" -> Seq(3, 4, 23, 3))
  private val Fixed = Seq(
    "model_type" -> "detr",
    "dilation" -> "false",
    "position_embedding_type" -> "sine",
    "activation_function" -> "relu"
  )
  private val MaxLayers = 100

  def parse(json: Array[Byte], name: String): DetrConfig = {
    def refuse(reason: String): Nothing = throw new MXNetError(
      s"$name does not describe a usable DETR: $reason"
    )
    val settings =
      try Native.call(ModelNatives.flattenJson(json)).grouped(2).map(pair => pair(0) -> pair(1)).toMap
      catch { case failure: MXNetError => refuse(failure.getMessage) }
    def text(key: String) = settings.getOrElse(key, refuse(s"it has no $key"))
    def count(key: String, max: Int = Int.MaxValue) =
      Try(text(key).toInt).toOption.filter(n => n >= 1 && n <= max).getOrElse(refuse(s"$key is ${text(key)}"))
    def stack(side: String) = Stack(
      count(s"${side}_layers", MaxLayers),
      count(s"${side}_attention_heads"),
      count(s"${side}_ffn_dim")
    )

    for ((key, supported) <- Fixed if text(key) != supported) refuse(s"$key is ${text(key)}, not $supported")
    val classes = math.max(1, settings.keys.count(_.startsWith("id2label.")))
    DetrConfig(
      Vector.tabulate(classes)(id => text(s"id2label.$id")),
      Backbones.getOrElse(text("backbone"), refuse(s"the backbone ${text("backbone")} is not supported")),
      count("d_model"),
      count("num_queries"),
      stack("encoder"),
      stack("decoder")
    )
  }
}
