package org.apache.mxnet.internal.memory

import org.apache.mxnet.internal.settings.Settings

/** The stack at the moment when a resource was made or freed. */
private[mxnet] final class CallSite private (trace: Throwable) {

  /** The frames, from the first one outside remx's core and the Scala library. */
  def frames: Seq[StackTraceElement] = {
    val all = trace.getStackTrace.toSeq
    val users = all.dropWhile(frame => CallSite.isLibrary(frame.getClassName))
    if (users.isEmpty) all else users
  }

  override def toString: String = frames.map(frame => s"\n\tat $frame").mkString
}

private[mxnet] object CallSite {
  def ifTracing(): Option[CallSite] = if (Settings.traceObjects) Some(new CallSite(new Throwable)) else None

  /** Users' code may share our package, but not our jar. In a merged jar, the package decides. */
  private def isLibrary(className: String): Boolean =
    className.startsWith("scala.") || className.startsWith("org.apache.mxnet.") && isInOurJar(className)

  private def isInOurJar(className: String): Boolean =
    try {
      val source = Class.forName(className, false, getClass.getClassLoader).getProtectionDomain.getCodeSource
      source == getClass.getProtectionDomain.getCodeSource
    } catch { case _: ClassNotFoundException => false }
}
