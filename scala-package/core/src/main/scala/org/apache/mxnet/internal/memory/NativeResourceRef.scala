package org.apache.mxnet.internal.memory

import java.lang.ref.WeakReference

import org.apache.mxnet.{NativeResource, ResourceScope}

/**
 * All that it takes to free a resource. Scopes and dependency lists hold this record and never the resource,
 * which can therefore be collected. Its variables are written under the [[Ledger]]'s lock.
 *
 * @param handle the engine's key, or 0 if the resource has no native object of its own
 * @param detail what messages print after the kind, such as a shape
 * @param isInternal whether the library made it for itself, so that no user forgot to free it
 */
private[mxnet] final class NativeResourceRef(
    resource: NativeResource,
    val handle: Long,
    val kind: String,
    detail: AnyRef,
    val isInternal: Boolean
) extends WeakReference[NativeResource](resource, Reclaimer.unreachable) {

  val madeAt: Option[CallSite] = CallSite.ifTracing()
  var scope: ResourceScope = _
  @volatile var release: Release = _

  /** Runs once, whoever frees the resource. It must not refer to the resource, and must not throw. */
  @volatile var whenFreed: () => Unit = _

  def isReleased: Boolean = release != null

  def useAfterRelease: IllegalStateException = {
    val sites = madeAt.zip(release.site).map { case (made, freed) => s"\nIt was made$made\nand freed$freed" }
    val more = sites.headOption.getOrElse(" Run with -Dmxnet.traceLeakedObjects=true to see where.")
    new IllegalStateException(s"$this was already freed by ${release.agent}.$more")
  }

  override def toString: String = if (detail == null) kind else s"$kind $detail"

  /** Cheaper than the identity hash, whose first use leaves compiled code. */
  override def hashCode: Int =
    if (handle == 0) super.hashCode else (handle + (handle >>> 32) * 0x9e3779b1L).toInt
}

/** Who freed a resource and, when tracing is on, where. */
private[mxnet] final class Release(val agent: String) {
  val site: Option[CallSite] = CallSite.ifTracing()
}
