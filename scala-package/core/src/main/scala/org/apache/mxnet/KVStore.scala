package org.apache.mxnet

import java.util.Locale

import scala.collection.mutable

import org.apache.mxnet.internal.memory.{Ledger, NativeResourceRef}
import org.apache.mxnet.internal.training.StateFiles

/** Merges a pushed value into a stored one. It belongs to no [[ResourceScope]]. */
trait MXKVStoreUpdater extends NativeResource {
  private[mxnet] val ref: NativeResourceRef =
    ResourceScope.detached(Ledger.register(this, 0L, "MXKVStoreUpdater"))

  /** Changes `local` in place. In a [[KVStore]], `key` counts the keys in the order of their `init`. */
  def update(key: Int, recv: NDArray, local: NDArray): Unit
}

/** An updater whose states can be saved. */
trait MXKVStoreCachedStates {
  protected val states: mutable.HashMap[Int, AnyRef] = mutable.HashMap.empty

  def serializeState(): Array[Byte]

  def deserializeState(bytes: Array[Byte]): Unit
}

/**
 * Arrays by name, within one process. A push adds up its values for each key, and hands the sum to the updater or,
 * without one, stores it. Priorities have no effect, since calls are synchronous. Threads may share it.
 */
class KVStore private (kind: String) extends NativeResource {
  private[mxnet] val ref: NativeResourceRef = Ledger.register(this, 0L, "KVStore")

  private val stored = mutable.Map.empty[String, (Int, NDArray)]
  private var updater: Option[MXKVStoreUpdater] = None
  private var ownsUpdater = false

  /** Stores a copy of each value under its new key. */
  def init(keys: Array[String], values: Array[NDArray]): Unit = locked {
    requirePaired(keys, values)
    val repeated = keys.filter(stored.contains) ++ keys.diff(keys.distinct)
    if (repeated.nonEmpty) throw new MXNetError(s"the key ${repeated.head} is initialized twice")
    for ((key, value) <- keys.zip(values)) stored(key) = (stored.size, ResourceScope.detached(value.copy()))
  }

  def init(key: String, value: NDArray): Unit = init(Array(key), Array(value))

  def push(keys: Array[String], values: Array[NDArray], priority: Int): Unit = locked {
    requirePaired(keys, values)
    for ((key, value) <- keys.zip(values)) Executor.requireFits(key, value, entry(key)._2)
    val byKey = keys.indices.groupBy(keys(_))
    for (key <- keys.distinct) {
      val ((index, local), parts) = (entry(key), byKey(key).map(values(_)))
      def merge(sum: NDArray): Unit = updater.fold[Unit](local.set(sum))(_.update(index, sum, local))
      def sum = ResourceScope.using()(
        NDArray.invoke("add_n", parts.map(_.asInContext(local.context)), Map.empty).head
      )
      // An updater may change what it receives.
      NDArray.withTemporary(sum)(merge)
    }
  }

  def push(keys: Array[String], values: Array[NDArray]): Unit = push(keys, values, 0)

  def push(key: String, value: NDArray, priority: Int = 0): Unit = push(key, Array(value), priority)

  def push(key: String, values: Array[NDArray], priority: Int): Unit =
    push(values.map(_ => key), values, priority)

  def push(key: String, values: Array[NDArray]): Unit = push(key, values, 0)

  /** Copies each key's value into its array. */
  def pull(keys: Array[String], outs: Array[NDArray], priority: Int): Unit = locked {
    requirePaired(keys, outs)
    for ((key, out) <- keys.zip(outs)) out.set(entry(key)._2)
  }

  def pull(keys: Array[String], outs: Array[NDArray]): Unit = pull(keys, outs, 0)

  def pull(key: String, out: NDArray, priority: Int = 0): Unit = pull(key, Array(out), priority)

  def pull(key: String, outs: Array[NDArray], priority: Int): Unit = pull(outs.map(_ => key), outs, priority)

  def pull(key: String, outs: Array[NDArray]): Unit = pull(key, outs, 0)

  /** The name that it was created with. */
  def `type`: String = kind

  def numWorkers: Int = 1

  def rank: Int = 0

  /** Makes each push a step of `optimizer`, with the pushed sum as the gradient. */
  def setOptimizer(optimizer: Optimizer): Unit = locked(replaceUpdater(Optimizer.getUpdater(optimizer), true))

  def setUpdater(updater: MXKVStoreUpdater): Unit = locked(replaceUpdater(updater, false))

  /** Returns at once: there is no other worker. */
  def barrier(): Unit = requireAlive()

  def numDeadNode(nodeId: Int): Int = 0

  /** Has no effect: there is no other worker. */
  def setBarrierBeforeExit(barrierBeforeExit: Boolean): Unit = requireAlive()

  def saveOptimizerStates(fname: String): Unit = locked(StateFiles.save(fname, cachedStates))

  def loadOptimizerStates(fname: String): Unit = locked(StateFiles.load(fname, cachedStates))

  /** Stores the memory of a model's weights, in place of what it held, and gives the updater that trains them. */
  private[mxnet] def serve(weights: Seq[(String, NDArray)], optimizer: Optimizer): MXKVStoreUpdater = locked {
    setOptimizer(optimizer)
    clear()
    val shared = Executor.shared(weights.toMap)
    for ((name, _) <- weights) stored(name) = (stored.size, shared(name))
    updater.get
  }

  private[mxnet] override def afterRelease(): Unit = synchronized {
    clear()
    replaceUpdater(null, false)
  }

  private def clear(): Unit = {
    stored.values.foreach(_._2.dispose())
    stored.clear()
  }

  private def replaceUpdater(next: MXKVStoreUpdater, isOwn: Boolean): Unit = {
    if (ownsUpdater) updater.foreach(_.dispose())
    updater = Option(next)
    ownsUpdater = isOwn
  }

  private def cachedStates: MXKVStoreCachedStates = updater match {
    case Some(cached: MXKVStoreCachedStates) => cached
    case _ => throw new IllegalArgumentException("the store has no optimizer: call setOptimizer first")
  }

  private def entry(key: String): (Int, NDArray) =
    stored.getOrElse(key, throw new MXNetError(s"the key $key has not been initialized"))

  private def requirePaired(keys: Array[String], arrays: Array[NDArray]): Unit =
    require(keys.length == arrays.length, s"${keys.length} keys need as many arrays, not ${arrays.length}")

  private def locked[A](body: => A): A = synchronized {
    requireAlive()
    body
  }
}

object KVStore {
  val GROUP_NODE_SCHEDULER: Int = 1
  val GROUP_NODE_SERVER: Int = 2
  val GROUP_NODE_WORKER: Int = 4

  /**
   * @param name `local`, or any other of MXNet's names for a store within one process, such as `device`
   * @throws UnsupportedOperationException for a distributed store, such as `dist_sync`
   */
  def create(name: String = "local"): KVStore = {
    requireLocal(name)
    new KVStore(name)
  }

  private[mxnet] def requireLocal(name: String): Unit =
    if (name != null && name.toLowerCase(Locale.ROOT).contains("dist"))
      throw new UnsupportedOperationException(
        s"remx has no distributed KVStore, so $name is absent: use local"
      )
}
