package org.apache.mxnet.infer.vision

import org.apache.mxnet.{NDArray, Shape}

/** How a classifier's outputs become one score for each class. */
private[infer] final case class ClassScores(output: Int, classes: Long, conversion: ClassScores.Conversion) {
  def read(outputs: IndexedSeq[NDArray]): Array[Float] = conversion(outputs(output).toArray)
}

private[infer] object ClassScores {
  type Conversion = Array[Float] => Array[Float]

  def of(shapes: Seq[Shape], kinds: Seq[ScoreKind], softmax: Option[Boolean], model: String): ClassScores = {
    def refuse(reason: String): Nothing = throw new IllegalArgumentException(s"the model $model $reason")
    def holdsClasses(output: Int) = shapes(output).toVector.count(_ != 1) <= 1

    // Beside a softmax, another output is a feature or a regression, as in MTCNN.
    val probabilities = shapes.indices.find(at => kinds(at) == ScoreKind.Probabilities && holdsClasses(at))
    val output = if (softmax.contains(false)) 0 else probabilities.getOrElse(0)
    if (!holdsClasses(output))
      refuse(s"is not a classifier: its first output is ${shapes(output)}, not (1, classes)")

    val classes = shapes(output).toLongs.product
    val conversion = (kinds(output), softmax) match {
      case (_, Some(false)) | (ScoreKind.Probabilities, _) => Unchanged
      case (ScoreKind.Logits, _) | (ScoreKind.Other, Some(true)) => if (classes == 1) Sigmoid else Softmax
      case (ScoreKind.IndependentLogits, _) => Sigmoid
      case (ScoreKind.Scaled, _) =>
        refuse(
          s"ends in neither logits nor probabilities, but in sums or multiples of probabilities. $AsTheyAre"
        )
      case _ =>
        refuse(s"ends in an embedding, a regression or indices, not in scores for classes. $AsTheyAre")
    }
    ClassScores(output, classes, conversion)
  }

  private val AsTheyAre = "withSoftmax(false) gives its values as they are"

  private val Unchanged: Conversion = scores => scores

  val Softmax: Conversion = { logits =>
    val highest = logits.reduce(_ max _)
    val weights = logits.map(logit => math.exp((logit - highest).toDouble))
    val total = weights.sum
    weights.map(weight => (weight / total).toFloat)
  }

  /** For independent classes, and for a lone logit, whose softmax would always be 1. */
  val Sigmoid: Conversion = _.map(logit => (1 / (1 + math.exp(-logit.toDouble))).toFloat)
}
