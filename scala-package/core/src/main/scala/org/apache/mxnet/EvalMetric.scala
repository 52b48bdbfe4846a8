package org.apache.mxnet

import scala.annotation.nowarn

/** A running mean over batches. */
abstract class EvalMetric(protected val name: String) {
  protected var numInst: Int = 0
  protected var sumMetric: Double = 0

  /** Adds one batch to `sumMetric` and `numInst`. */
  def update(labels: IndexedSeq[NDArray], preds: IndexedSeq[NDArray]): Unit

  def reset(): Unit = {
    numInst = 0
    sumMetric = 0
  }

  /** The metric's name and its value so far. */
  def get: (Array[String], Array[Float]) = (Array(name), Array((sumMetric / numInst).toFloat))
}

/** A metric that pairs each label with one output. */
private[mxnet] abstract class PairedMetric(title: String) extends EvalMetric(title) {
  override def update(labels: IndexedSeq[NDArray], preds: IndexedSeq[NDArray]): Unit = {
    require(
      labels.length == preds.length,
      s"$name needs a label for each output, but there are ${labels.length} for ${preds.length}"
    )
    for ((label, pred) <- labels.zip(preds)) measure(label, pred)
  }

  private[mxnet] def measure(label: NDArray, pred: NDArray): Unit

  private[mxnet] final def accumulate(sum: Double, count: Int): Unit = {
    sumMetric += sum
    numInst += count
  }

  /** The axis of classes: 1 if the labels have the shape of the others, and otherwise the last. */
  private[mxnet] final def classAxis(label: NDArray, pred: NDArray): Int =
    if (pred.shape.toVector.patch(1, Nil, 1) == label.shape.toVector && pred.shape.length > 1) 1
    else pred.shape.length - 1

  private[mxnet] final def scoresOf(label: NDArray, pred: NDArray, axis: Int): Scores = {
    require(
      pred.shape(axis) > 0 && label.size == pred.size / pred.shape(axis),
      s"$name needs a label for each row of scores, but the labels are ${label.shape} and the scores ${pred.shape}"
    )
    new Scores(pred.toArray, pred.shape(axis), pred.shape.drop(axis + 1).product)
  }

  /** The class that each label's scores choose. An output of the labels' shape holds classes already. */
  private[mxnet] final def choices(label: NDArray, pred: NDArray): Array[Float] =
    if (pred.shape == label.shape) pred.toArray
    else {
      val scores = scoresOf(label, pred, classAxis(label, pred))
      Array.tabulate(label.size)(scores.best(_).toFloat)
    }

  private[mxnet] final def meanError(label: NDArray, pred: NDArray)(cost: Double => Double): Double = {
    require(label.size == pred.size, s"$name needs labels like the output ${pred.shape}, not ${label.shape}")
    val (wanted, got) = (label.toFloat64Array, pred.toFloat64Array)
    wanted.indices.foldLeft(0.0)((sum, i) => sum + cost(wanted(i) - got(i))) / wanted.length
  }
}

/** Each sample's score for each class. Those of one sample lie `stride` apart. */
private[mxnet] final class Scores(values: Array[Float], val classes: Int, stride: Int) {
  def apply(sample: Int, choice: Int): Float = values(
    (sample / stride * classes + choice) * stride + sample % stride
  )

  /** Of equal scores, the first. */
  def best(sample: Int): Int = {
    var (best, choice) = (0, 1)
    while (choice < classes) {
      if (this(sample, choice) > this(sample, best)) best = choice
      choice += 1
    }
    best
  }

  /** How many classes come before `choice`. A score of NaN comes last. */
  def rank(sample: Int, choice: Int): Int = {
    val own = this(sample, choice)
    if (own.isNaN) Int.MaxValue
    else
      (0 until classes).count(other =>
        this(sample, other) > own || this(sample, other) == own && other < choice
      )
  }
}

/** The share of samples whose best class is their label. */
class Accuracy extends PairedMetric("accuracy") {
  private[mxnet] override def measure(label: NDArray, pred: NDArray): Unit = {
    val (wanted, chosen) = (label.toArray, choices(label, pred))
    accumulate(wanted.indices.count(i => wanted(i) == chosen(i)).toDouble, wanted.length)
  }
}

/** The share of samples whose label is among their best `topK` classes. */
class TopKAccuracy(topK: Int) extends PairedMetric("top_k_accuracy") {
  require(topK >= 1, s"topK must be at least 1, not $topK")

  private[mxnet] override def measure(label: NDArray, pred: NDArray): Unit =
    if (pred.shape.length == 1) {
      require(
        label.size == pred.size,
        s"$name needs labels like the classes ${pred.shape}, not ${label.shape}"
      )
      accumulate(
        label.toArray.zip(pred.toArray).count { case (wanted, got) => wanted == got }.toDouble,
        label.size
      )
    } else {
      val (wanted, scores) = (label.toArray, scoresOf(label, pred, classAxis(label, pred)))
      val hits = wanted.indices.count { i =>
        wanted(i) >= 0 && wanted(i) < scores.classes && scores.rank(i, wanted(i).toInt) < topK
      }
      accumulate(hits.toDouble, wanted.length)
    }
}

/** The mean over batches of the F1 score of class 1, for two classes. */
class F1 extends PairedMetric("f1") {
  private[mxnet] override def measure(label: NDArray, pred: NDArray): Unit = {
    val (wanted, chosen) = (label.toArray, choices(label, pred))
    require(
      wanted.distinct.length <= 2,
      s"F1 is for two classes, but the labels have ${wanted.distinct.length}"
    )
    val hits = wanted.indices.count(i => wanted(i) == 1 && chosen(i) == 1)
    accumulate(if (hits == 0) 0 else 2.0 * hits / (wanted.count(_ == 1) + chosen.count(_ == 1)), 1)
  }
}

/**
 * The mean over batches of `exp` of the mean negative log probability of the labels.
 *
 * @param ignoreLabel a label that does not count, such as padding
 * @param axis the outputs' axis of classes
 */
class Perplexity(ignoreLabel: Option[Int] = None, axis: Int = -1) extends PairedMetric("Perplexity") {
  private var loss = 0.0
  private var counted = 0

  override def update(labels: IndexedSeq[NDArray], preds: IndexedSeq[NDArray]): Unit = {
    loss = 0
    counted = 0
    super.update(labels, preds)
    if (counted > 0) accumulate(math.exp(loss / counted), 1)
  }

  private[mxnet] override def measure(label: NDArray, pred: NDArray): Unit = {
    val rank = pred.shape.length
    require(axis >= -rank && axis < rank, s"the output ${pred.shape} has no axis $axis")
    val (wanted, scores) = (label.toArray, scoresOf(label, pred, Math.floorMod(axis, rank)))
    for (i <- wanted.indices if !ignoreLabel.contains(wanted(i).toInt)) {
      require(
        wanted(i) >= 0 && wanted(i) < scores.classes,
        s"the label ${wanted(i)} is none of the ${scores.classes} classes; to skip it, give it as ignoreLabel"
      )
      loss -= math.log(math.max(1e-10, scores(i, wanted(i).toInt).toDouble))
      counted += 1
    }
  }
}

/** The mean over batches of the mean absolute error. */
class MAE extends PairedMetric("mae") {
  private[mxnet] override def measure(label: NDArray, pred: NDArray): Unit =
    accumulate(meanError(label, pred)(math.abs), 1)
}

/** The mean over batches of the mean squared error. */
class MSE extends PairedMetric("mse") {
  private[mxnet] override def measure(label: NDArray, pred: NDArray): Unit =
    accumulate(meanError(label, pred)(error => error * error), 1)
}

/** The mean over batches of the root of the mean squared error. */
class RMSE extends PairedMetric("rmse") {
  private[mxnet] override def measure(label: NDArray, pred: NDArray): Unit =
    accumulate(math.sqrt(meanError(label, pred)(error => error * error)), 1)
}

/** The mean over batches of `fEval(label, output)`. */
class CustomMetric(fEval: (NDArray, NDArray) => Float, name: String) extends PairedMetric(name) {
  private[mxnet] override def measure(label: NDArray, pred: NDArray): Unit =
    accumulate(fEval(label, pred).toDouble, 1)
}

/** Several metrics at once. */
class CompositeEvalMetric extends EvalMetric("composite") {
  private var metrics = Vector.empty[EvalMetric]

  def add(metric: EvalMetric): Unit = metrics :+= metric

  def getMetric(index: Int): EvalMetric = {
    require(
      metrics.indices.contains(index),
      s"there are ${metrics.length} metrics, so none has the index $index"
    )
    metrics(index)
  }

  override def update(labels: IndexedSeq[NDArray], preds: IndexedSeq[NDArray]): Unit =
    metrics.foreach(_.update(labels, preds))

  override def reset(): Unit = metrics.foreach(_.reset())

  /** The names and values of all. Unlike the method that it overrides, 1.9.1's has parentheses. */
  @nowarn
  override def get(): (Array[String], Array[Float]) = {
    val (names, values) = metrics.map(_.get).unzip
    (names.toArray.flatten, values.toArray.flatten)
  }
}
