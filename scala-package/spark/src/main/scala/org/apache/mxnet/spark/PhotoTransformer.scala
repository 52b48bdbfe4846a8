package org.apache.mxnet.spark

import org.apache.spark.ml.param._

import org.apache.mxnet.infer.ModelOptions
import org.apache.mxnet.infer.vision.Size

/**
 * A transformer of photos. The input column, `content` by default, holds encoded photos (`binary`), their
 * paths (`string`), or Spark's image schema. The params are those of `org.apache.mxnet.infer.ModelOptions`.
 *
 * @tparam T the concrete transformer, which the setters return
 */
abstract class PhotoTransformer[T <: PhotoTransformer[T]] private[spark] () extends ModelTransformer[T] {
  import PhotoTransformer._

  /** The model's input without its batch axis. It must be set unless the model states it. */
  final val inputShape: IntArrayParam = new IntArrayParam(
    this,
    "inputShape",
    "(channels, height, width) or (height, width, channels), with 1 or 3 channels",
    sizeIn(_).nonEmpty
  )

  /** Whether a photo is fitted inside the input, and not stretched. The default is false. */
  final val keepAspect: BooleanParam =
    new BooleanParam(this, "keepAspect", "whether a photo is fitted inside the input, and not stretched")

  /**
   * What is subtracted from red, green and blue, which run from 0 to 255. Unless the model states its pixel
   * scale, this and `std` must be set: to 0 and 1 for raw pixels.
   */
  final val mean: DoubleArrayParam =
    new DoubleArrayParam(this, "mean", "what is subtracted from red, green and blue", isColour)

  /** What red, green and blue are then divided by. */
  final val std: DoubleArrayParam =
    new DoubleArrayParam(this, "std", "what red, green and blue are divided by", isColour)

  /** Whether the model takes blue first. The default is false. */
  final val bgr: BooleanParam = new BooleanParam(this, "bgr", "whether the model takes blue first")

  /** A photo with more pixels is refused from its header. The default is `remx.maxPixels`, or 200 million. */
  final val maxPixels: LongParam =
    new LongParam(this, "maxPixels", "the most pixels that a photo may have", ParamValidators.gt(0))

  /** How many files a task reads at once, from a column of paths. The default is 8. */
  final val readThreads: IntParam =
    new IntParam(this, "readThreads", "how many files a task reads at once", ParamValidators.inRange(1, 1024))

  setDefault(inputCol -> "content", keepAspect -> false, bgr -> false, readThreads -> 8)

  def setInputShape(value: Array[Int]): T = updated(inputShape, value)

  def setKeepAspect(value: Boolean): T = updated(keepAspect, value)

  def setMean(value: Array[Double]): T = updated(mean, value)

  def setStd(value: Array[Double]): T = updated(std, value)

  def setBgr(value: Boolean): T = updated(bgr, value)

  def setMaxPixels(value: Long): T = updated(maxPixels, value)

  def setReadThreads(value: Int): T = updated(readThreads, value)

  def getInputShape: Array[Int] = $(inputShape)

  def getKeepAspect: Boolean = $(keepAspect)

  def getMean: Array[Double] = $(mean)

  def getStd: Array[Double] = $(std)

  def getBgr: Boolean = $(bgr)

  def getMaxPixels: Long = get(maxPixels).getOrElse(ModelOptions.defaultMaxPixels)

  def getReadThreads: Int = $(readThreads)

  private[spark] def checkInput(column: InputColumn): Unit = PhotoColumn.check(column)

  private[spark] def statedSize: Option[Size] = get(inputShape).flatMap(sizeIn)

  private[spark] def photoWork(job: ScoringJob): PhotoWork =
    PhotoWork(PhotoColumn(job, $(readThreads)), job.limit, get(maxPixels))

  private[spark] override def modelOptions: ModelOptions = {
    var options = super.modelOptions
    for (keep <- get(keepAspect)) options = options.withKeepAspect(keep)
    for (blueFirst <- get(bgr)) options = options.withBgr(blueFirst)
    for (size <- statedSize) options = options.withSize(size.width, size.height)
    for (rgb <- get(mean)) options = options.withMean(rgb(0), rgb(1), rgb(2))
    for (rgb <- get(std)) options = options.withStd(rgb(0), rgb(1), rgb(2))
    options
  }
}

private object PhotoTransformer {

  /** The width and height of a sample. Where the model wants the channels is read from its graph. */
  private def sizeIn(shape: Array[Int]): Option[Size] = Option(shape).filter(_.forall(_ > 0)).collect {
    case Array(1 | 3, height, width) => Size(width, height)
    case Array(height, width, 1 | 3) => Size(width, height)
  }

  private def isColour(values: Array[Double]): Boolean = values != null && values.length == 3
}
