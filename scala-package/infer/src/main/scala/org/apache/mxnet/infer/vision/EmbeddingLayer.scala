package org.apache.mxnet.infer.vision

import org.apache.mxnet.NDArray
import org.apache.mxnet.infer.loading.ModelFile

/** Which of a model's values stands for the whole photo. */
private[infer] object EmbeddingLayer {

  /** transformers' names. Only CLIP's projection, the first, can be compared with its embeddings of texts. */
  val Pooled: Seq[String] = Seq("image_embeds", "pooler_output")
  val Tokens: String = "last_hidden_state"

  /** The layer to open a model at. Without one, it keeps its own outputs. */
  def choose(file: ModelFile, asked: Option[String], model: String): Option[String] = {
    val layers = file.layers
    // A checkpoint's layer also goes by its node's name, without "_output".
    for (name <- asked if !layers.exists(layer => layer == name || layer.startsWith(s"${name}_")))
      throw new IllegalArgumentException(s"the model $model has no layer named '$name'. ${askFor(layers)}")
    asked.orElse(Pooled.find(layers.contains))
  }

  /** Takes the vector from the first output of a model that was opened as `choose` said. */
  def reader(candidate: PhotoModel.Candidate, asked: Option[String]): NDArray => Array[Float] = {
    val first = candidate.outputNames.head
    def isLoneVector = candidate.outputShapes match {
      case Seq(only) => only.toVector.count(_ != 1) == 1
      case _ => false
    }
    def isEmbedding =
      first.matches("(?i).*(embed|feature)(s|dings?)?") || candidate.outputs.scores.head == ScoreKind.Other

    if (asked.isDefined || Pooled.contains(first) || isLoneVector && isEmbedding) _.toArray
    else if (first == Tokens && candidate.described.poolsFirstToken)
      tokens => tokens.toArray.take(tokens.shape.toVector.last)
    else
      throw new IllegalArgumentException(
        s"the model ${candidate.name} does not show which of its values is an embedding. " +
          askFor(candidate.file.layers)
      )
  }

  private def askFor(layers: Vector[String]): String = {
    val likely = layers.filter(_.matches("(?i).*(pool|flatten).*")).takeRight(3) ++ layers.takeRight(4)
    s"Give withOutput (--layer) the name of a layer, such as ${likely.distinct.mkString(", ")}"
  }
}
