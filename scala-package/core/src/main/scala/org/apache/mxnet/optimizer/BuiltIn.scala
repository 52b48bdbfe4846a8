package org.apache.mxnet.optimizer

import org.apache.mxnet._
import org.apache.mxnet.internal.training.StateFiles

/** An optimizer whose step is one operator, and whose state is null, an array or a tuple of them. */
private[optimizer] abstract class BuiltIn(baseRate: Float, clipGradient: Float, scheduler: LRScheduler)
    extends Optimizer {
  require(clipGradient >= 0, s"clipGradient must be positive, or 0 for no limit, but is $clipGradient")
  if (scheduler != null) scheduler.baseLR = baseRate

  override def disposeState(state: AnyRef): Unit = arraysOf(state).foreach(_.dispose())

  override def serializeState(state: AnyRef): Array[Byte] = state match {
    case null => null
    case array: NDArray => array.serialize()
    case _ => StateFiles.pack(arraysOf(state))
  }

  override def deserializeState(bytes: Array[Byte]): AnyRef = ResourceScope.detached(ResourceScope.using() {
    val arrays = if (bytes == null) Vector.empty else StateFiles.unpack(bytes)
    require(
      arrays.length == arrayCount,
      s"the saved state has ${arrays.length} arrays for a weight, but this ${getClass.getSimpleName} needs $arrayCount"
    )
    stateOf(arrays)
  })

  /** How many arrays a state has. */
  private[optimizer] def arrayCount: Int

  private[optimizer] def stateOf(arrays: IndexedSeq[NDArray]): AnyRef = arrays.length match {
    case 0 => null
    case 1 => arrays(0)
    case 2 => (arrays(0), arrays(1))
    case _ => (arrays(0), arrays(1), arrays(2))
  }

  /** Float16 would round the small terms of a running mean away, so such a weight has float32 states. */
  private[optimizer] final def zeros(weight: NDArray): NDArray = {
    val dtype = if (weight.dtype == DType.Float64) DType.Float64 else DType.Float32
    ResourceScope.detached(NDArray.zeros(weight.shape, weight.context, dtype))
  }

  /** The rate of the update that is about to be made, which this counts. */
  private[optimizer] final def nextRate(index: Int): Float = {
    val rate = if (scheduler == null) baseRate else scheduler(numUpdate)
    updateCount(index)
    getLr(index, rate)
  }

  private[optimizer] final def step(operator: String, weight: NDArray, grad: NDArray, state: AnyRef)(
      settings: (String, Any)*
  ): Unit = {
    val states = arraysOf(state)
    require(
      states.length == arrayCount,
      s"this ${getClass.getSimpleName} needs the state that its createState gives, with $arrayCount arrays"
    )
    val common = Map[String, Any](
      "rescale_grad" -> rescaleGrad,
      "clip_gradient" -> (if (clipGradient == 0) -1f else clipGradient)
    )
    val attributes = (common ++ settings).map { case (key, value) => (key, value.toString) }
    // A state that was read from a file is on the host.
    if (states.forall(_.context.gpuIndex == weight.context.gpuIndex))
      NDArray.invokeInto(operator, weight +: grad +: states, attributes, Seq(weight))
    else
      ResourceScope.using() {
        val (moved, gradient) = (weight.copyTo(states.head.context), grad.copyTo(states.head.context))
        NDArray.invokeInto(operator, moved +: gradient +: states, attributes, Seq(moved))
        weight.set(moved)
      }
  }

  private def arraysOf(state: AnyRef): Vector[NDArray] = state match {
    case array: NDArray => Vector(array)
    case tuple: Product => tuple.productIterator.collect { case array: NDArray => array }.toVector
    case _ => Vector.empty
  }
}
