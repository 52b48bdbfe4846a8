package org.apache.mxnet

import org.apache.mxnet.internal.memory.{Ledger, NativeResourceRef}

/**
 * An object with native memory behind it: an array, a symbol, an executor. It is freed by its
 * [[ResourceScope]], by `dispose`, or after it has become unreachable, whichever comes first. Any use after
 * that throws `IllegalStateException`.
 */
trait NativeResource extends AutoCloseable {

  /** From `Ledger.register`. Transient, so that a handle never reaches another JVM. */
  private[mxnet] def ref: NativeResourceRef

  /** Whether this has been freed. */
  def isDisposed: Boolean = record.isReleased

  /** The size of the elements in bytes: 0 for a resource that is not an array. */
  def bytesAllocated: Long = 0L

  /** Frees this now. It is safe to do so twice, and while other threads use it. */
  def dispose(): Unit = Ledger.dispose(record)

  /** The same as `dispose`. */
  override def close(): Unit = dispose()

  /** Runs once, after `dispose` or a scope has freed this. */
  private[mxnet] def afterRelease(): Unit = ()

  /** The engine's key. Read it inside `Native.call`. */
  private[mxnet] final def handle: Long = {
    requireAlive()
    ref.handle
  }

  private[mxnet] final def requireAlive(): Unit = if (record.isReleased) throw ref.useAfterRelease

  private[mxnet] final def record: NativeResourceRef = {
    if (ref == null) {
      throw new IllegalStateException(
        s"this ${getClass.getSimpleName} is an empty copy, made field by field as Kryo does; native memory " +
          "cannot travel that way. Register an NDArray with Kryo's JavaSerializer, or send its `serialize()` " +
          "bytes; send a Symbol as `toJson`"
      )
    }
    ref
  }
}

private[mxnet] object NativeResource {
  def handles(resources: Iterable[NativeResource]): Array[Long] = resources.iterator.map(_.handle).toArray
}
