package org.apache.mxnet.infer.vision

import org.apache.mxnet.Shape
import org.apache.mxnet.infer.ModelOptions

/**
 * What a photo model states about itself: how pixels go in, how its outputs are read, and its labels.
 *
 * Each family has one implementation. The user's options and a `preprocessor_config.json` come before it, and a
 * member is asked only for what they leave open. What nobody states is asked of the user, never guessed.
 */
private[infer] trait PhotoDescription {

  /** Why the model is of no such `use`, as what follows its name in a sentence. */
  def refusal(use: ModelOptions.Use): Option[String] = None

  /** Not if the model's own file says it all: a `preprocessor_config.json` beside that may be another's. */
  def readsPreprocessorFile: Boolean = true

  /** The only size that the graph takes. */
  def requiredSize: Option[Size] = None

  /** How a photo gets a size that the user gives. */
  def framingAt(size: Size): Framing = Framing.stretched(size)

  /** How a photo gets the input's size, or else why the model does not show that. */
  def framing: Either[String, Framing]

  /** Whether the input may have the photo's own proportions, so that keeping them needs no border. */
  def takesAnyShape: Boolean

  def filter: Filter

  def scale: Option[PixelScale]

  /** Without one, the layout is the first that the weights fit. */
  def layout: Option[InputLayout]

  /** The kind of image processor that a `preprocessor_config.json` stands for if it names none. */
  def processor: Option[String]

  def outputs(input: Shape): OutputMeaning

  /** Whether the first token of the last hidden state is the model's pooled output. */
  def poolsFirstToken: Boolean = false

  def labels: Option[ClassNames]
}

/**
 * @param form     how the outputs hold detections
 * @param classes  how many classes those detections tell apart
 * @param scores   what each output is, taken as a classifier's
 */
private[infer] final case class OutputMeaning(
    form: Option[DetectorForm],
    classes: Option[Long],
    scores: Vector[ScoreKind]
)

private[infer] sealed abstract class ScoreKind

private[infer] object ScoreKind {
  case object Logits extends ScoreKind

  /** Of classes that do not exclude each other. */
  case object IndependentLogits extends ScoreKind
  case object Probabilities extends ScoreKind

  /** Made of probabilities, as percentages are. */
  case object Scaled extends ScoreKind

  /** An embedding, a regression or indices. */
  case object Other extends ScoreKind
}
