package org.apache.mxnet.infer.families

import org.apache.mxnet.{MXNetError, Shape}
import org.apache.mxnet.infer.loading.{JsonSettings, ModelFileNames, ModelFolder, NativeModel}
import org.apache.mxnet.infer.vision._

/** What the `config.json` of transformers or timm states, and what the names of transformers' outputs mean. */
private[infer] abstract class HubDescription(folder: ModelFolder, model: NativeModel)
    extends PhotoDescription {
  private val file = folder.describe(ModelFileNames.Config)

  private def refuse(reason: String): Nothing = throw new MXNetError(s"$file: $reason")

  protected val config: Option[JsonSettings] =
    folder.find(ModelFileNames.Config).map(JsonSettings.parse(_, refuse))
  protected val modelType: Option[String] = config.flatMap(_.text("model_type"))
  protected val timm: Option[TimmConfig] = config.flatMap(TimmConfig.in(_, file, refuse))

  def processor: Option[String] = modelType.flatMap(ImageProcessor.OfModelType.get)

  override def poolsFirstToken: Boolean = modelType.exists(_.startsWith("dinov2"))

  /** transformers writes no names for two classes that have its default ones. */
  def labels: Option[ClassNames] = {
    val own = config.flatMap(_.numberedTexts("id2label")).map(ClassNames(_, file))
    own
      .orElse(timm.flatMap(_.ownLabels))
      .orElse(ClassNames.inSynset(folder))
      .orElse(timm.flatMap(_.usualLabels))
  }

  final def outputs(input: Shape): OutputMeaning = {
    val detects = form(input)
    OutputMeaning(
      detects,
      None,
      if (detects.isDefined) model.outputs.map(_ => ScoreKind.Other) else scores(input)
    )
  }

  protected def form(input: Shape): Option[DetectorForm]

  /** What the graph shows of each output, if it is asked. */
  protected def shownScores(input: Shape): Vector[ScoreKind]

  private def scores(input: Shape) = model.outputNames.zip(shownScores(input)).map {
    case (name, _) if name == EmbeddingLayer.Tokens || EmbeddingLayer.Pooled.contains(name) => ScoreKind.Other
    case (_, ScoreKind.Logits) | ("logits", ScoreKind.Other) =>
      config.flatMap(_.text("problem_type")) match {
        case Some("multi_label_classification") => ScoreKind.IndependentLogits
        case Some("regression") => ScoreKind.Other
        case _ => ScoreKind.Logits
      }
    case (_, shown) => shown
  }
}
