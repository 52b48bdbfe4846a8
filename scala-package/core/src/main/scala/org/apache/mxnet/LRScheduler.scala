package org.apache.mxnet

import org.slf4j.LoggerFactory

/** Gives the learning rate of each update. An optimizer sets `baseLR` to its own rate. */
abstract class LRScheduler(var baseLR: Float = 0.01f) extends java.io.Serializable {

  /** @param numUpdate the most updates that any one weight has had; it never decreases */
  def apply(numUpdate: Int): Float
}

/** Multiplies the rate by `factor` after every `step` updates. */
class FactorScheduler(protected var step: Int, protected var factor: Float) extends LRScheduler {
  require(step >= 1, s"step must be at least 1, not $step")
  require(factor <= 1, s"factor must not be above 1, but is $factor")

  /** The updates that the rate has been lowered for. */
  protected var count: Int = 0

  override def apply(numUpdate: Int): Float = {
    val former = count
    // A resumed run is many steps ahead.
    while (numUpdate - count > step) {
      count += step
      baseLR *= factor
    }
    if (count != former)
      LoggerFactory
        .getLogger(classOf[FactorScheduler])
        .info(s"Update[$numUpdate]: the learning rate is now $baseLR")
    baseLR
  }
}
