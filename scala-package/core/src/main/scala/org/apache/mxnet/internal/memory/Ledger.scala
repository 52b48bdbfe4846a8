package org.apache.mxnet.internal.memory

import java.util.HashSet

import org.apache.mxnet.{NativeResource, ResourceScope}
import org.apache.mxnet.internal.jni.EngineNatives

/**
 * The records of all live resources. Its lock guards every change of ownership, so exactly one caller frees
 * each resource. Nothing slow happens under the lock: native memory is freed after it is let go.
 */
private[mxnet] object Ledger {
  private val live = new HashSet[NativeResourceRef]

  /**
   * Takes charge of a new handle.
   *
   * @param scoped whether the resource joins the calling thread's innermost scope
   */
  def register(
      resource: NativeResource,
      handle: Long,
      kind: String,
      scoped: Boolean = true,
      detail: AnyRef = null
  ): NativeResourceRef = {
    val thread = ThreadState.current
    val record = new NativeResourceRef(resource, handle, kind, detail, thread.detachedDepth > 0)
    val count = synchronized {
      live.add(record)
      if (scoped) assign(record, thread.scopeAt(thread.scopes.size - 1))
      Reclaimer.ensureRunning()
      live.size
    }
    if (handle != 0) Reclaimer.collectIfGrown(count)
    record
  }

  def dispose(record: NativeResourceRef): Unit = {
    val release = new Release("dispose()")
    if (synchronized(strike(record, release))) free(record)
  }

  /** Makes `scope`, which may be null, the record's only owner. The caller holds the lock. */
  def assign(record: NativeResourceRef, scope: ResourceScope): Unit = {
    if (record.scope != null) record.scope.members.remove(record)
    record.scope = scope
    if (scope != null) scope.members.add(record)
  }

  /** Marks a record as released, and says if it is now the caller's to `free`. The caller holds the lock. */
  def strike(record: NativeResourceRef, release: Release): Boolean = !record.isReleased && {
    record.release = release
    live.remove(record)
    assign(record, null)
    true
  }

  def free(record: NativeResourceRef): Unit = {
    if (record.handle != 0) EngineNatives.free(record.handle)
    Progress.report()
    if (record.whenFreed != null) record.whenFreed()
    val resource = record.get
    if (resource != null) resource.afterRelease()
  }

  def size: Int = synchronized(live.size)

  def records: Array[NativeResourceRef] = synchronized(live.toArray(new Array[NativeResourceRef](0)))
}
