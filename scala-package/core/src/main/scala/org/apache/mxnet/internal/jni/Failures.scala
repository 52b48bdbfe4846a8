package org.apache.mxnet.internal.jni

import org.apache.mxnet.MXNetError

/** Thrown by the engine when an allocation would fit under the cap if others were freed. */
private[mxnet] final class NativeMemoryExhausted(message: String) extends MXNetError(message)

/** Thrown by the engine for a handle that another thread freed after the caller had read it. */
private[mxnet] final class StaleHandleException(message: String) extends IllegalStateException(message)
