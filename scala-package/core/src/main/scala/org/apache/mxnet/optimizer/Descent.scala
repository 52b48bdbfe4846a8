package org.apache.mxnet.optimizer

import org.apache.mxnet.{LRScheduler, NDArray, Random, ResourceScope}

/**
 * Gradient descent with momentum: `v = momentum * v - rate * (g + wd * w)`, then `w += v`.
 *
 * @param clipGradient the limit of each element of the rescaled gradient, or 0 for none
 */
class SGD(
    val learningRate: Float = 0.01f,
    momentum: Float = 0f,
    wd: Float = 1e-4f,
    clipGradient: Float = 0f,
    lrScheduler: LRScheduler = null
) extends BuiltIn(learningRate, clipGradient, lrScheduler) {

  override def update(index: Int, weight: NDArray, grad: NDArray, state: AnyRef): Unit = {
    val settings =
      Seq[(String, Any)]("lr" -> nextRate(index), "wd" -> getWd(index, wd), "lazy_update" -> false)
    if (momentum == 0) step("sgd_update", weight, grad, null)(settings: _*)
    else step("sgd_mom_update", weight, grad, state)(settings :+ ("momentum" -> momentum): _*)
  }

  override def createState(index: Int, weight: NDArray): AnyRef = if (momentum == 0) null else zeros(weight)

  private[optimizer] override def arrayCount: Int = if (momentum == 0) 0 else 1
}

/** Nesterov's momentum: with `s = g + wd * w`, `v = momentum * v + s`, then `w -= rate * (s + momentum * v)`. */
class NAG(
    val learningRate: Float = 0.01f,
    momentum: Float = 0f,
    wd: Float = 1e-4f,
    clipGradient: Float = 0f,
    lrScheduler: LRScheduler = null
) extends BuiltIn(learningRate, clipGradient, lrScheduler) {

  override def update(index: Int, weight: NDArray, grad: NDArray, state: AnyRef): Unit = {
    val (rate, decay) = ("lr" -> nextRate(index), "wd" -> getWd(index, wd))
    if (momentum == 0) step("sgd_update", weight, grad, null)(rate, decay, "lazy_update" -> false)
    else step("_jvm_nag_update", weight, grad, state)(rate, decay, "momentum" -> momentum)
  }

  override def createState(index: Int, weight: NDArray): AnyRef = if (momentum == 0) null else zeros(weight)

  private[optimizer] override def arrayCount: Int = if (momentum == 0) 0 else 1
}

/** Langevin dynamics: half a step of gradient descent, and normal noise whose variance is the rate. */
class SGLD(
    val learningRate: Float = 0.01f,
    rescaleGradient: Float = 1f,
    wd: Float = 1e-4f,
    clipGradient: Float = 0f,
    lrScheduler: LRScheduler = null
) extends BuiltIn(learningRate, clipGradient, lrScheduler) {
  rescaleGrad = rescaleGradient

  override def update(index: Int, weight: NDArray, grad: NDArray, state: AnyRef): Unit = {
    val rate = nextRate(index)
    step("sgd_update", weight, grad, null)("lr" -> rate / 2, "wd" -> getWd(index, wd), "lazy_update" -> false)
    if (rate > 0) ResourceScope.using() {
      val noise = NDArray.empty(weight.shape, weight.context, weight.dtype)
      weight += Random.normal(0f, math.sqrt(rate.toDouble).toFloat, out = noise)
    }
  }

  override def createState(index: Int, weight: NDArray): AnyRef = null

  private[optimizer] override def arrayCount: Int = 0
}

/** Gradient descent that compensates for a delay: it adds `lamda * g * g * (w - the previous w)` to the gradient. */
class DCASGD(
    val learningRate: Float = 0.01f,
    momentum: Float = 0f,
    lamda: Float = 0.04f,
    wd: Float = 0f,
    clipGradient: Float = 0f,
    lrScheduler: LRScheduler = null
) extends BuiltIn(learningRate, clipGradient, lrScheduler) {

  override def update(index: Int, weight: NDArray, grad: NDArray, state: AnyRef): Unit =
    step(if (momentum == 0) "_jvm_dcasgd_update" else "_jvm_dcasgd_mom_update", weight, grad, state)(
      "lr" -> nextRate(index),
      "momentum" -> momentum,
      "lamda" -> lamda,
      "wd" -> getWd(index, wd)
    )

  /** The velocity, which is null without momentum, and the previous weight. */
  override def createState(index: Int, weight: NDArray): (NDArray, NDArray) =
    (if (momentum == 0) null else zeros(weight), zeros(weight).set(weight))

  private[optimizer] override def arrayCount: Int = if (momentum == 0) 1 else 2

  private[optimizer] override def stateOf(arrays: IndexedSeq[NDArray]): AnyRef =
    (arrays.init.headOption.orNull, arrays.last)
}
