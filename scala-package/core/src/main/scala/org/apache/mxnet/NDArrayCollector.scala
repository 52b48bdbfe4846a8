package org.apache.mxnet

import scala.annotation.varargs
import scala.collection.mutable

import org.apache.mxnet.internal.memory.{NativeResourceRef, ThreadState}

/** Gathers the arrays that one thread makes in a block, but not views. It is independent of scopes. */
@deprecated("Use ResourceScope", "1.5.0")
class NDArrayCollector private (autoDispose: Boolean) {
  private val arrays = mutable.LinkedHashMap.empty[NativeResourceRef, NDArray]

  /** Forgets the arrays without freeing them. */
  def clear(): Unit = arrays.clear()

  /** Applies `f` to each array, the oldest first. */
  def foreach(f: NDArray => Unit): Unit = arrays.values.toVector.foreach(f)

  /** The number of arrays. */
  def size: Int = arrays.size

  /** Gathers what the block makes, except an array or an operator's result that it returns directly. */
  @deprecated("Use ResourceScope", "1.5.0")
  def withScope[T](codeBlock: => T): T = {
    val thread = ThreadState.current
    val former = thread.collected
    thread.collected = Some(arrays)
    try {
      val result = codeBlock
      result match {
        case array: NDArray => arrays -= array.ref
        case outputs: NDArrayFuncReturn => arrays --= outputs.arr.map(_.ref)
        case _ => ()
      }
      result
    } finally {
      thread.collected = former
      if (autoDispose) {
        foreach(_.dispose())
        clear()
      }
    }
  }
}

@deprecated("Use ResourceScope", "1.5.0")
object NDArrayCollector {

  /** A collector that frees its arrays when `withScope` ends. */
  @deprecated("Use ResourceScope", "1.5.0")
  def auto(): NDArrayCollector = new NDArrayCollector(autoDispose = true)

  /** A collector that only gathers. */
  @deprecated("Use ResourceScope", "1.5.0")
  def manual(): NDArrayCollector = new NDArrayCollector(autoDispose = false)

  /** Adds arrays to the calling thread's current collector, if there is one. */
  @deprecated("Use ResourceScope", "1.5.0")
  @varargs def collect(ndArray: NDArray*): Unit =
    ThreadState.current.collected.foreach(_ ++= ndArray.map(array => array.record -> array))
}
