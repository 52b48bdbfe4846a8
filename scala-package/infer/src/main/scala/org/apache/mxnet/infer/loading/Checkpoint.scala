package org.apache.mxnet.infer.loading

import org.apache.mxnet.{NativeResource, Symbol}
import org.apache.mxnet.internal.jni.{ModelNatives, Native}
import org.apache.mxnet.internal.memory.{Ledger, NativeResourceRef}

/** The named tensors of a params or safetensors file. Opening a model uses them up. */
private[mxnet] final class Weights(newHandle: Long) extends NativeResource {
  private[mxnet] val ref: NativeResourceRef = Ledger.register(this, newHandle, "Weights")
}

/** A graph and its weights, while a model is being opened. */
private[mxnet] final case class Checkpoint(symbol: Symbol, weights: Weights) {

  /** The input of a model that has one. Any other variable without a weight is then reported as missing. */
  lazy val dataInput: String = {
    val free = Native.call(ModelNatives.unfilledVariables(symbol.handle, weights.handle))
    free.find(_ == "data").orElse(free.headOption).getOrElse {
      throw new IllegalArgumentException("the model has no input: the params file holds all its variables")
    }
  }
}
