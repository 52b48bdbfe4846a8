package org.apache.mxnet.infer.legacy

import org.apache.mxnet.{Context, DataDesc}
import org.apache.mxnet.infer.{Labels, ModelSource, Predictor}
import org.apache.mxnet.internal.closingOnFailure

/** A predictor and the `synset.txt` beside its checkpoint, as MXNet's classifiers and detector open them. */
private[infer] final case class LabelledPredictor(predictor: Predictor, labels: IndexedSeq[String])

private[infer] object LabelledPredictor {

  /** @param countClasses checks the model, and says how many labels it needs if that is known */
  def open(
      prefix: String,
      inputs: scala.collection.IndexedSeq[DataDesc],
      contexts: Array[Context],
      epoch: Option[Int]
  )(countClasses: Predictor => Option[Long]): LabelledPredictor =
    closingOnFailure(new Predictor(prefix, inputs, contexts, epoch)) { predictor =>
      val classes = countClasses(predictor)
      val synset = ModelSource.synsetBeside(prefix)
      val labels = Labels.wholeLines(synset)
      classes.foreach(Labels.requireEnough(labels, _, s"$prefix, labelled by $synset,"))
      LabelledPredictor(predictor, labels)
    }
}
