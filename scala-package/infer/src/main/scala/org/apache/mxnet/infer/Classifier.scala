package org.apache.mxnet.infer

import org.apache.mxnet.{Context, DataDesc, NDArray}
import org.apache.mxnet.infer.legacy.LabelledPredictor
import org.apache.mxnet.infer.vision.Ranking

/** Gives labelled scores for tensors. */
trait ClassifierBase {

  /**
   * Classifies one sample.
   *
   * @param input a flat `Array[Float]` or `Array[Double]` for each input
   * @param topK  keeps this many, best first. Without it, all classes come in the order of their labels.
   */
  def classify[T](
      input: scala.collection.IndexedSeq[Array[T]],
      topK: Option[Int] = None
  ): IndexedSeq[(String, T)]

  /** Classifies a batch, and gives a list as [[classify]] does for each of its rows. */
  def classifyWithNDArray(
      input: scala.collection.IndexedSeq[NDArray],
      topK: Option[Int] = None
  ): IndexedSeq[IndexedSeq[(String, Float)]]
}

/**
 * Pairs a checkpoint's first output, as it is, with the lines of the `synset.txt` in the same folder.
 * The parameters are those of [[Predictor]]. It is safe to share between threads.
 */
class Classifier(
    modelPathPrefix: String,
    protected val inputDescriptors: scala.collection.IndexedSeq[DataDesc],
    protected val contexts: Array[Context] = Context.cpu(),
    protected val epoch: Option[Int] = Some(0)
) extends ClassifierBase
    with AutoCloseable {
  private val labelled = LabelledPredictor.open(modelPathPrefix, inputDescriptors, contexts, epoch) {
    predictor =>
      Some(Ranking.classesIn(predictor.outputShapes.head._2))
  }

  protected[infer] val predictor: PredictBase = labelled.predictor
  protected[infer] val synsetFilePath: String = ModelSource.synsetBeside(modelPathPrefix).toString
  protected[infer] val synset: IndexedSeq[String] = labelled.labels

  override def classify[T](
      input: scala.collection.IndexedSeq[Array[T]],
      topK: Option[Int] = None
  ): IndexedSeq[(String, T)] = {
    val scores = predictor.predict(input).head
    ranked(scores.length, topK)(scores(_).asInstanceOf[Number].doubleValue).map(id => label(id) -> scores(id))
  }

  override def classifyWithNDArray(
      input: scala.collection.IndexedSeq[NDArray],
      topK: Option[Int] = None
  ): IndexedSeq[IndexedSeq[(String, Float)]] = withTemporaries {
    val output = labelled.predictor.predictToHost(input).head
    output.toArray.grouped(Ranking.classesIn(output.shape).toInt).toVector.map { scores =>
      ranked(scores.length, topK)(scores(_).toDouble).map(id => label(id) -> scores(id))
    }
  }

  /** Frees the model once the calls under way have ended. */
  def close(): Unit = labelled.predictor.close()

  private def label(classId: Int) = Labels.nameOf(synset, classId, modelPathPrefix)

  private def ranked(classes: Int, topK: Option[Int])(score: Int => Double): Vector[Int] =
    Ranking.bestIfAsked(Vector.range(0, classes), topK)(score)
}
