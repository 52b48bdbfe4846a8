package org.apache.mxnet.internal.training

import org.apache.mxnet.{MXKVStoreCachedStates, MXKVStoreUpdater, NDArray}

/** An updater, with the index of each weight. Modules that share weights share it. */
private[mxnet] final class Trainer(val updater: MXKVStoreUpdater, names: IndexedSeq[String]) {

  def states: MXKVStoreCachedStates = updater.asInstanceOf[MXKVStoreCachedStates]

  /** Updates the weights that have a gradient. */
  def step(weights: Map[String, NDArray], gradients: Map[String, NDArray]): Unit =
    for (index <- names.indices; gradient <- gradients.get(names(index)))
      updater.update(index, gradient, weights(names(index)))

  def requireKnown(weights: Iterable[String]): Unit =
    for (name <- weights) require(names.contains(name), s"the optimizer was set up without the weight $name")
}
