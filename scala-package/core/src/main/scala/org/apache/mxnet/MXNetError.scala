package org.apache.mxnet

/**
 * A failure of the engine. The message names the file, or the node, operator and shapes at fault.
 *
 * @param err the message
 */
class MXNetError(val err: String) extends RuntimeException(err)

/** A photo that is missing, empty, truncated, too large, or not an image. Other photos are unaffected. */
class UnreadableImageException(message: String) extends MXNetError(message)
