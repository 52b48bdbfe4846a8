package org.apache.mxnet.infer.vision

import java.util.concurrent.atomic.AtomicInteger

import scala.util.Try

import org.apache.mxnet.{NativeMemory, Shape}
import org.apache.mxnet.infer.loading.NativeModel

/**
 * How many photos are worth running together. Each size is a power of two.
 *
 * @param asked the user's limit
 */
private[vision] final class BatchSizes(model: NativeModel, preparer: PhotoPreparer, asked: Option[Int]) {
  import BatchSizes._

  private val isOnGpu = model.context.gpuIndex >= 0
  private val singlesLeft = new AtomicInteger(SinglesFirst)

  val largest: Int = asked.fold(if (isOnGpu) OnGpu else OnCpu)(Integer.highestOneBit)

  /** Separate calls share a batch only if the user says so. */
  def ofCalls: Int = if (asked.isDefined) largest else 1

  /** For a series of photos. Unasked, the CPU batches only in memory that nobody needs. */
  def ofNextGroup(): Int =
    if (asked.isDefined || isOnGpu) largest
    else if (singlesLeft.getAndUpdate(left => math.max(0, left - 1)) > 0) 1
    else if (smallBatchBytes.exists(_ <= (NativeMemory.maxBytes - NativeMemory.liveBytes) / Headroom)) largest
    else 1

  /** With the two groups that are decoded ahead. A model that fixes its batch size cannot plan it. */
  private lazy val smallBatchBytes: Option[Long] = preparer.fixedSize.flatMap { _ =>
    val batch = Shape(preparer.largestShape.toVector.updated(0, largest): _*)
    Try(model.callBytes(PhotoInputs.shapes(model, batch)) + 2 * 4 * batch.toLongs.product).toOption
      .filter(_ <= SmallBytes)
  }
}

private object BatchSizes {

  /** Half of the rows that a Spark task holds by default, so that one half decodes while the other runs. */
  private val OnGpu = 16
  private val OnCpu = 8

  /** A batch saves about a tenth and its trial costs 24 photos, so a shorter job would lose by it. */
  private val SinglesFirst = 256

  /** What a batch saves is reading the weights again, which counts only beside small values. */
  private val SmallBytes = 128L << 20
  private val Headroom = 4
}
