package org.apache.mxnet

import org.apache.mxnet.internal.settings.ThreadSetting

/**
 * Switches NumPy's shape rules on or off for a block. Under them `Shape()` is a scalar and an extent of 0
 * means no elements. Without them, both mean that the shape is unknown.
 *
 * @param isCompatible whether the rules hold inside `withScope`
 */
class NumpyScope(var isCompatible: Boolean) {

  /** Runs `body` in this mode on the calling thread, then restores the former mode. Calls nest. */
  def withScope[T](body: => T): T = NumpyScope.threadMode.withValue(Some(isCompatible))(body)
}

object NumpyScope {
  private val threadMode = new ThreadSetting[Option[Boolean]](None)
  @volatile private var defaultMode = false

  /** Sets the calling thread's mode, and returns its former one. */
  def setNumpyShape(isNpComp: Boolean): Boolean = {
    val former = isNumpyShape
    threadMode.value = Some(isNpComp)
    former
  }

  /** Sets the mode of all threads that have not chosen their own, and returns the former default. */
  def setDefaultNumpyShape(isNpComp: Boolean): Boolean = synchronized {
    val former = defaultMode
    defaultMode = isNpComp
    former
  }

  /** Whether NumPy's shape rules hold on the calling thread. */
  def isNumpyShape: Boolean = threadMode.value.getOrElse(defaultMode)

  /** A scope in which the rules hold. */
  def enableNumpyShape: NumpyScope = new NumpyScope(true)

  /** A scope in which they do not. */
  def disableNumpyShape: NumpyScope = new NumpyScope(false)
}
