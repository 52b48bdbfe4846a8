package org.apache.mxnet.infer.families

import org.apache.mxnet.Shape
import org.apache.mxnet.infer.loading.NativeModel
import org.apache.mxnet.infer.vision.{DetectorForm, OutputMeaning, ScoreKind}

/** What the engine reads from a model's graph and the shapes of its weights. */
private[infer] final class GraphEvidence(model: NativeModel) {
  private lazy val input = model.evidence("input", Nil)

  /** The input's declared or inferred extents, with 0 for those that are unknown. */
  def inputShape: Vector[Int] = numbers(input.get("shape"))

  /** Whether the first step takes pixels from 0 to 255 and rescales them. */
  def rescalesInput: Boolean = input("rescales").toBoolean

  /** The sides of the square photos that the weights fit, if those are few. This tries every size. */
  def fittingSides: Option[Range] =
    Some(numbers(model.evidence("squares", Nil).get("sides"))).filter(_.nonEmpty).map(s => s.head to s.last)

  def outputs(inputs: Seq[Shape]): OutputMeaning = {
    val answers = model.evidence("outputs", inputs)
    val form = answers.get("form").flatMap {
      case "rows-of-any-unit" => Some(DetectorForm.UnconfirmedRows)
      case name => DetectorForm.named(name)
    }
    val scores = answers("scores").split(',').toVector.map {
      case "logits" => ScoreKind.Logits
      case "probabilities" => ScoreKind.Probabilities
      case "scaled" => ScoreKind.Scaled
      case _ => ScoreKind.Other
    }
    OutputMeaning(form, answers.get("classes").map(_.toLong), scores)
  }

  private def numbers(list: Option[String]): Vector[Int] =
    list.toVector.flatMap(_.split(',').filter(_.nonEmpty)).map(BigInt(_).min(Int.MaxValue).toInt)
}
