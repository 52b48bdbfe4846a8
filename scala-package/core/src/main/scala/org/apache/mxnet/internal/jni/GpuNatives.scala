package org.apache.mxnet.internal.jni

/** src/jni/gpu.rs. Here and in the other natives, `gpu` is a context's `gpuIndex`. */
private[mxnet] object GpuNatives {
  @native def configure(path: String, cache: String, precision: String): Unit
  @native def count(): Int
  @native def names(): Array[String]
  @native def finish(gpu: Int): Unit
  @native def finishAll(): Unit
  @native def placed(array: Long, gpu: Int): Long
}
