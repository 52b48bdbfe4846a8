package org.apache.mxnet

/**
 * A failure of the engine. The message names the file, or the node, operator and shapes at fault.
 *
 * @param err the message
 */
class MXNetError(val err: String) extends RuntimeException(err)

/** A photo that is missing, empty, truncated, too large, or not an image. Other photos are unaffected. */
class UnreadableImageException(message: String) extends MXNetError(message)

/** Thrown by the engine when an allocation would fit under the cap if others were freed. */
private[mxnet] final class NativeMemoryExhausted(message: String) extends MXNetError(message)

/** Thrown by the engine for a handle that another thread freed after the caller had read it. */
private[mxnet] final class StaleHandleException(message: String) extends IllegalStateException(message)
