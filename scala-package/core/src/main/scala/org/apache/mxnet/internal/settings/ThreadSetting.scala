package org.apache.mxnet.internal.settings

/** A value for each thread. Unlike `DynamicVariable`, a new thread does not inherit its creator's. */
private[mxnet] final class ThreadSetting[A](initial: A) {
  private val local = ThreadLocal.withInitial[A](() => initial)

  def value: A = local.get

  def value_=(next: A): Unit = local.set(next)

  def withValue[T](next: A)(body: => T): T = {
    val former = value
    value = next
    try body
    finally value = former
  }
}
