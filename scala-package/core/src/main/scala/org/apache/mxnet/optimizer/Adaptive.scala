package org.apache.mxnet.optimizer

import org.apache.mxnet.{LRScheduler, NDArray, Optimizer}

/**
 * Adam, with bias correction. Weight decay is apart from the gradient: each step takes `rate * wd * w` off the weight.
 *
 * @param decayFactor what `beta1` is multiplied by after each step
 */
class Adam(
    val learningRate: Float = 0.002f,
    beta1: Float = 0.9f,
    beta2: Float = 0.999f,
    epsilon: Float = 1e-8f,
    decayFactor: Float = 1 - 1e-8f,
    wd: Float = 0f,
    clipGradient: Float = 0f,
    lrScheduler: LRScheduler = null
) extends BuiltIn(learningRate, clipGradient, lrScheduler) {

  /** The steps before the current one. All weights share it. */
  protected var time: Int = 0

  /** The weight that was updated first, and whose updates advance `time`. */
  protected var timeFirstIndex: Option[Int] = None

  override def update(index: Int, weight: NDArray, grad: NDArray, state: AnyRef): Unit = {
    if (timeFirstIndex.isEmpty) {
      timeFirstIndex = Some(index)
      time = 0
    } else if (timeFirstIndex.contains(index)) time += 1
    val rate = nextRate(index)
    def correction(beta: Float): Double = 1 - math.pow(beta.toDouble, time + 1.0)
    step("_jvm_adam_update", weight, grad, state)(
      "lr" -> (rate * math.sqrt(correction(beta2)) / correction(beta1)).toFloat,
      "beta1" -> beta1 * math.pow(decayFactor.toDouble, time.toDouble).toFloat,
      "beta2" -> beta2,
      "epsilon" -> epsilon,
      "decay" -> rate * getWd(index, wd)
    )
  }

  /** The running means of the gradient and of its square. */
  override def createState(index: Int, weight: NDArray): (NDArray, NDArray) = {
    if (timeFirstIndex.contains(index)) timeFirstIndex = None
    (zeros(weight), zeros(weight))
  }

  private[optimizer] override def arrayCount: Int = 2

  private[mxnet] override def progress: Optimizer.Progress =
    super.progress.copy(clock = timeFirstIndex.map((_, time)))

  private[mxnet] override def resume(progress: Optimizer.Progress): Unit = {
    super.resume(progress)
    timeFirstIndex = progress.clock.map(_._1)
    time = progress.clock.fold(0)(_._2)
  }
}

/**
 * AdaGrad: `h += g * g`, then `w -= rate * (g / sqrt(h + epsilon) + wd * w)`.
 *
 * @param rescaleGradient the factor of every gradient; `setRescaleGrad` does not change it
 */
class AdaGrad(
    val learningRate: Float = 0.05f,
    rescaleGradient: Float = 1f,
    epsilon: Float = 1e-7f,
    wd: Float = 0f
) extends BuiltIn(learningRate, 0f, null) {

  override def update(index: Int, weight: NDArray, grad: NDArray, state: AnyRef): Unit =
    step("_sparse_adagrad_update", weight, grad, state)(
      "lr" -> nextRate(index),
      "epsilon" -> epsilon,
      "wd" -> getWd(index, wd),
      "rescale_grad" -> rescaleGradient
    )

  override def createState(index: Int, weight: NDArray): NDArray = zeros(weight)

  private[optimizer] override def arrayCount: Int = 1
}

/**
 * AdaDelta, which has no learning rate.
 *
 * @param rho the share of its running means that each step keeps
 */
class AdaDelta(
    rho: Float = 0.05f,
    rescaleGradient: Float = 1f,
    epsilon: Float = 1e-8f,
    wd: Float = 0f,
    clipGradient: Float = 0f
) extends BuiltIn(1f, clipGradient, null) {
  rescaleGrad = rescaleGradient

  override def update(index: Int, weight: NDArray, grad: NDArray, state: AnyRef): Unit = {
    updateCount(index)
    step("_jvm_adadelta_update", weight, grad, state)(
      "rho" -> rho,
      "epsilon" -> epsilon,
      "wd" -> getWd(index, wd)
    )
  }

  /** The running means of the squared gradient and of the squared step. */
  override def createState(index: Int, weight: NDArray): (NDArray, NDArray) = (zeros(weight), zeros(weight))

  private[optimizer] override def arrayCount: Int = 2
}

/**
 * Graves's RMSProp, which divides the gradient by its running deviation.
 *
 * @param gamma1 the share of its running means that each step keeps
 * @param gamma2 the momentum
 */
class RMSProp(
    val learningRate: Float = 0.002f,
    rescaleGradient: Float = 1f,
    gamma1: Float = 0.95f,
    gamma2: Float = 0.9f,
    wd: Float = 0f,
    lrScheduler: LRScheduler = null,
    clipGradient: Float = 0f
) extends BuiltIn(learningRate, clipGradient, lrScheduler) {
  rescaleGrad = rescaleGradient

  override def update(index: Int, weight: NDArray, grad: NDArray, state: AnyRef): Unit =
    step("_jvm_rmsprop_update", weight, grad, state)(
      "lr" -> nextRate(index),
      "gamma1" -> gamma1,
      "gamma2" -> gamma2,
      "wd" -> getWd(index, wd)
    )

  /** The running means of the squared gradient and of the gradient, and the velocity. */
  override def createState(index: Int, weight: NDArray): (NDArray, NDArray, NDArray) =
    (zeros(weight), zeros(weight), zeros(weight))

  private[optimizer] override def arrayCount: Int = 3
}
