package org.apache.mxnet.internal.jni

/** The engine's settings and accounts: src/jni/engine.rs. */
private[mxnet] object EngineNatives {
  @native def buildId(): String
  @native def keepLoaded(file: String): Unit
  @native def instructionSet(): String
  @native def configure(threads: Int, isa: String, maxBytes: Long): Unit
  @native def free(handle: Long): Unit
  @native def liveObjects(): Long
  @native def liveBytes(): Long
  @native def liveHostBytes(): Long
}
