package org.apache.mxnet.internal.training

import scala.collection.mutable

import org.apache.mxnet.{MXKVStoreCachedStates, MXKVStoreUpdater, NDArray, Optimizer, ResourceScope}

/** Applies an optimizer, and owns its states, whichever scope is open when they are made. */
private[mxnet] final class StatefulUpdater(optimizer: Optimizer)
    extends MXKVStoreUpdater
    with MXKVStoreCachedStates {
  require(optimizer != null, "the optimizer is null")

  override def update(key: Int, recv: NDArray, local: NDArray): Unit = {
    requireAlive()
    val state = states.getOrElseUpdate(key, ResourceScope.detached(optimizer.createState(key, local)))
    optimizer.update(key, local, recv, state)
  }

  override def serializeState(): Array[Byte] = {
    requireAlive()
    val serialized = states.toVector.sortBy(_._1).map { case (key, state) =>
      (key, if (state == null) null else optimizer.serializeState(state))
    }
    StateFiles.write(StateFiles.Saved(serialized, optimizer.progress))
  }

  /** If it fails, the states stay as they were. */
  override def deserializeState(bytes: Array[Byte]): Unit = {
    requireAlive()
    val saved = StateFiles.read(bytes)
    val restored = mutable.Map.empty[Int, AnyRef]
    try
      for ((key, state) <- saved.states if state != null)
        restored(key) = ResourceScope.detached(optimizer.deserializeState(state))
    catch {
      case failure: RuntimeException =>
        free(restored)
        throw failure
    }
    free(states)
    states ++= restored
    optimizer.resume(saved.progress)
  }

  private[mxnet] override def afterRelease(): Unit = free(states)

  private def free(held: mutable.Map[Int, AnyRef]): Unit = {
    held.values.filter(_ != null).foreach(optimizer.disposeState)
    held.clear()
  }
}
