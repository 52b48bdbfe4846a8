package org.apache.mxnet.internal.memory

import org.apache.mxnet.NDArray

/**
 * The arrays that a result was computed from, directly or not. The sets are persistent, so each step of a long
 * computation shares nearly all of the last one's.
 *
 * @param pruneAt the size at which freed arrays are next dropped; it doubles, so pruning costs O(1) a step
 */
private[mxnet] final class Lineage private (val records: Set[NativeResourceRef], private val pruneAt: Int) {

  /** Adds an input and its own lineage. */
  def including(input: NDArray): Lineage = {
    val other = input.lineage
    val (larger, smaller) = if (records.size >= other.records.size) (this, other) else (other, this)
    val all =
      (if (smaller.records.isEmpty) larger.records else larger.records.union(smaller.records)) + input.ref
    if (all.size < larger.pruneAt) new Lineage(all, larger.pruneAt)
    else {
      val live = all.filterNot(_.isReleased)
      new Lineage(live, Lineage.Empty.pruneAt + 2 * live.size)
    }
  }
}

private[mxnet] object Lineage {
  val Empty: Lineage = new Lineage(Set.empty, 32)
}
