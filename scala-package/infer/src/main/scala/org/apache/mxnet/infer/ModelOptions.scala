package org.apache.mxnet.infer

import java.time.Duration

import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.infer.vision.{DetectorForm, Size}
import org.apache.mxnet.internal.settings.Settings

/**
 * How a model is opened, how photos are prepared for it, and which of its answers are kept.
 *
 * An immutable, serializable value: each `with` method returns a changed copy. Opening a model refuses an option
 * that cannot apply to it.
 * {{{
 * new ModelOptions().withSize(416, 416).withKeepAspect(true).withThreshold(0.3)
 * }}}
 */
@SerialVersionUID(2L)
final class ModelOptions private (private[infer] val values: ModelOptions.Values) extends Serializable {
  import ModelOptions._

  /** The defaults. */
  def this() = this(ModelOptions.Values())

  /** Reads `PREFIX-0012.params` for epoch 12. The default is 0. */
  def withEpoch(epoch: Int): ModelOptions = {
    require(epoch >= 0, s"the epoch must not be negative, but is $epoch")
    new ModelOptions(values.copy(epoch = epoch))
  }

  /** The threads that one call may use. The default is the property `remx.threads`, or all processors. */
  def withThreads(threads: Int): ModelOptions = {
    require(threads >= 1, s"threads must be at least 1, but is $threads")
    new ModelOptions(values.copy(threads = Some(threads)))
  }

  /** Runs the model on the NVIDIA GPU of this number. The default is the CPU. */
  def withGpu(index: Int): ModelOptions = {
    require(index >= 0, s"the GPU's number must not be negative, but is $index")
    new ModelOptions(values.copy(gpu = Some(index)))
  }

  /**
   * How convolutions and matrix products multiply: in `float32`, or in the faster and coarser `bfloat16`, `float16`
   * or `tf32`. The last two need `withGpu`, and on the CPU `bfloat16` needs AVX-512 BF16 or AMX. The default is
   * `float32`, or on a GPU the property `remx.cuda.precision`.
   */
  def withPrecision(name: String): ModelOptions = {
    require(
      Precisions.contains(name),
      s"the precision must be one of ${Precisions.mkString(", ")}, not '$name'"
    )
    new ModelOptions(values.copy(precision = Some(name)))
  }

  /** Drops answers that score less. Detectors default to 0.5, and classifiers to no threshold. */
  def withThreshold(threshold: Double): ModelOptions =
    new ModelOptions(values.copy(threshold = Some(CallOptions.checkedThreshold(threshold))))

  /** Keeps only the best `count` answers. Detectors default to all, and classifiers to 5. */
  def withTopK(count: Int): ModelOptions =
    new ModelOptions(values.copy(topK = Some(CallOptions.checkedTopK(count))))

  /** One name for each class, in order. The default is the model's own names, or else class numbers. */
  def withLabels(labels: scala.collection.Seq[String]): ModelOptions = {
    require(labels.nonEmpty, "the list of labels is empty")
    require(!labels.contains(null), s"label ${labels.indexOf(null)} is null")
    new ModelOptions(values.copy(labels = Some(labels.toVector)))
  }

  /** One name for each class, in order. The default is the model's own names, or else class numbers. */
  def withLabels(labels: java.util.List[String]): ModelOptions = withLabels(labels.asScala)

  /**
   * The size to which whole photos are resized. It is needed unless a `preprocessor_config.json` beside the model
   * or the graph fixes one. DETR defaults to a short edge of 800.
   */
  def withSize(width: Int, height: Int): ModelOptions = {
    require(width >= 1 && height >= 1, s"the size must be positive, but is ${width}x$height")
    new ModelOptions(values.copy(size = Some(Size(width, height))))
  }

  /** Fits a photo inside the size, in place of stretching it. Boxes still refer to the photo. */
  def withKeepAspect(keep: Boolean): ModelOptions = new ModelOptions(values.copy(keepAspect = keep))

  /**
   * What is subtracted from pixel values, which run from 0 to 255. A mean or std is needed unless a
   * `preprocessor_config.json` states them or the graph starts by rescaling. Raw pixels are mean 0 and std 1.
   */
  def withMean(red: Double, green: Double, blue: Double): ModelOptions = {
    val mean = Vector(red, green, blue).map(_.toFloat)
    require(mean.forall(isFinite), s"the mean must be finite, but is $red,$green,$blue")
    new ModelOptions(values.copy(mean = Some(mean)))
  }

  /** What pixel values are divided by, after the mean is subtracted. The default is the model's, or 1. */
  def withStd(red: Double, green: Double, blue: Double): ModelOptions = {
    val std = Vector(red, green, blue).map(_.toFloat)
    require(std.forall(s => s > 0 && isFinite(s)), s"the std must be positive, but is $red,$green,$blue")
    new ModelOptions(values.copy(std = Some(std)))
  }

  /** Feeds the channels as blue, green, red. The mean and std are still given as red, green, blue. */
  def withBgr(bgr: Boolean): ModelOptions = new ModelOptions(values.copy(bgr = bgr))

  /** Refuses, from its header, a photo with more pixels than this. The default is `remx.maxPixels`, or 200 million. */
  def withMaxPixels(pixels: Long): ModelOptions = {
    require(pixels >= 1, s"the pixel limit must be positive, but is $pixels")
    new ModelOptions(values.copy(maxPixels = Some(pixels)))
  }

  /**
   * With `false`, a classifier gives its first output as it is. By default, and with `true`, it gives probabilities:
   * a softmax is applied unless the graph ends in one, or in a sigmoid.
   */
  def withSoftmax(softmax: Boolean): ModelOptions = new ModelOptions(values.copy(softmax = Some(softmax)))

  /**
   * How a detector's outputs are read, where its graph does not show it. `rows` is one output of class, score
   * and corners as fractions; `gluon` is GluonCV's ids, scores and boxes in pixels. The others are `detr`, `rt-detr`,
   * `deformable-detr`, `yolo` (raw), `yolo-rows` (with NMS, or end-to-end) and `torchvision`.
   */
  def withForm(name: String): ModelOptions = {
    require(
      DetectorForm.Names.contains(name),
      s"withForm (--form) takes one of ${DetectorForm.Names.mkString(", ")}, not '$name'"
    )
    new ModelOptions(values.copy(form = Some(name)))
  }

  /** The output or inner layer whose values an embedder gives, flattened. The default is the pooled output. */
  def withOutput(name: String): ModelOptions = {
    require(name != null && name.nonEmpty, "withOutput (--layer) needs the name of a layer")
    new ModelOptions(values.copy(output = Some(name)))
  }

  /** How many asynchronous calls may wait for a worker before the next is refused. The default is 32. */
  def withQueueLimit(calls: Int): ModelOptions = {
    require(calls >= 0, s"the queue's limit must not be negative, but is $calls")
    new ModelOptions(values.copy(queueLimit = Some(calls)))
  }

  /** How many asynchronous calls or batches run at once. The default is the processors divided by `withThreads`. */
  def withWorkers(workers: Int): ModelOptions = {
    require(workers >= 1, s"workers must be at least 1, but is $workers")
    new ModelOptions(values.copy(workers = Some(workers)))
  }

  /**
   * Runs up to `photos` of one input size together, rounded down to a power of two, if the model keeps them apart.
   * An asynchronous call waits at most `delay` for others to join it. A batch rounds differently from a single photo;
   * with a limit of 1, there is none.
   */
  def withBatching(photos: Int, delay: Duration): ModelOptions = {
    require(1 <= photos && photos <= MaxBatch, s"a batch must hold 1 to $MaxBatch photos, not $photos")
    require(delay != null && !delay.isNegative, s"the delay must not be negative, but is $delay")
    new ModelOptions(values.copy(batch = Some(photos), batchDelay = delay))
  }

  /** With `false`, the model gets no JMX bean, which saves a short program the start of the JVM's bean server. */
  def withJmx(shown: Boolean): ModelOptions = new ModelOptions(values.copy(jmx = shown))

  private[mxnet] def usesGpu: Boolean = values.gpu.isDefined

  override def equals(other: Any): Boolean = other match {
    case that: ModelOptions => values == that.values
    case _ => false
  }

  override def hashCode: Int = values.hashCode

  override def toString: String = {
    import values._
    val described = Seq(
      Some(s"epoch $epoch"),
      threads.map(count => s"$count threads"),
      gpu.map(index => s"gpu($index)"),
      precision,
      threshold.map(least => s"threshold $least"),
      topK.map(count => s"top $count"),
      labels.map(names => s"${names.size} labels"),
      size.map(pixels => s"size $pixels"),
      Some("keep aspect").filter(_ => keepAspect),
      mean.map(_.mkString("mean ", ",", "")),
      std.map(_.mkString("std ", ",", "")),
      Some("BGR").filter(_ => bgr),
      softmax.map(if (_) "softmax" else "no softmax"),
      form.map(name => s"form $name"),
      output.map(name => s"output $name"),
      maxPixels.map(limit => s"at most $limit pixels"),
      queueLimit.map(calls => s"queue of $calls"),
      workers.map(count => s"$count workers"),
      batch.map(photos => s"batches of $photos within $batchDelay"),
      Some("no JMX").filter(_ => !jmx)
    )
    described.flatten.mkString("ModelOptions(", "; ", ")")
  }
}

private[mxnet] object ModelOptions {
  val Precisions: Seq[String] = Seq("float32", "tf32", "float16", "bfloat16")

  private val MaxBatch = 256

  /** `None` stands for a default that depends on the model. */
  @SerialVersionUID(2L)
  private[infer] final case class Values(
      epoch: Int = 0,
      threads: Option[Int] = None,
      threshold: Option[Float] = None,
      topK: Option[Int] = None,
      labels: Option[Vector[String]] = None,
      size: Option[Size] = None,
      keepAspect: Boolean = false,
      mean: Option[Vector[Float]] = None,
      std: Option[Vector[Float]] = None,
      bgr: Boolean = false,
      maxPixels: Option[Long] = None,
      softmax: Option[Boolean] = None,
      gpu: Option[Int] = None,
      precision: Option[String] = None,
      form: Option[String] = None,
      output: Option[String] = None,
      queueLimit: Option[Int] = None,
      workers: Option[Int] = None,
      batch: Option[Int] = None,
      batchDelay: Duration = Duration.ZERO,
      jmx: Boolean = true
  )

  /** What a model is opened for, and the options that have no meaning there. */
  private[infer] sealed abstract class Use(
      val className: String,
      val user: String,
      val misfits: Values => Seq[(String, Boolean)]
  )

  private[infer] object Use {
    case object Detecting extends Use("Detector", "a detector", v => softmax(v) ++ output(v))
    case object Classifying extends Use("PhotoClassifier", "a classifier", v => form(v) ++ output(v))
    case object Embedding
        extends Use("PhotoEmbedder", "an embedder", v => answers(v) ++ softmax(v) ++ form(v))
    case object Predicting
        extends Use(
          "Predictor",
          "a predictor, which takes and gives tensors as they are",
          v => photos(v) ++ answers(v) ++ softmax(v) ++ form(v) ++ output(v)
        )
  }

  private def softmax(values: Values) = Seq("withSoftmax" -> values.softmax.contains(true))

  private def form(values: Values) = Seq("withForm (--form)" -> values.form.isDefined)

  private def output(values: Values) = Seq("withOutput (--layer)" -> values.output.isDefined)

  private def photos(values: Values) = Seq(
    "withSize (--size)" -> values.size.isDefined,
    "withKeepAspect (--keep-aspect)" -> values.keepAspect,
    "withMean (--mean)" -> values.mean.isDefined,
    "withStd (--std)" -> values.std.isDefined,
    "withBgr (--bgr)" -> values.bgr,
    "withMaxPixels (--max-pixels)" -> values.maxPixels.isDefined,
    "withQueueLimit" -> values.queueLimit.isDefined,
    "withWorkers" -> values.workers.isDefined,
    "withBatching" -> values.batch.isDefined
  )

  private def answers(values: Values) = Seq(
    "withLabels (--labels)" -> values.labels.isDefined,
    "withThreshold (--threshold)" -> values.threshold.isDefined,
    "withTopK" -> values.topK.isDefined
  )

  private[infer] def requireApplicable(options: ModelOptions, use: Use): Unit = {
    require(options != null, "the options are null")
    val misfits = use.misfits(options.values).collect { case (option, true) => option }
    if (misfits.nonEmpty)
      throw new IllegalArgumentException(s"${misfits.mkString(", ")} cannot apply to ${use.user}")
  }

  def defaultMaxPixels: Long = Settings.text("remx.maxPixels").fold(200L * 1000 * 1000) { limit =>
    require(limit.matches("\\d{1,18}"), s"remx.maxPixels must be a whole number, not '$limit'")
    limit.toLong
  }

  private def isFinite(value: Float): Boolean = java.lang.Float.isFinite(value)
}
