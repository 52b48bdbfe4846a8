package org.apache.mxnet.infer

import org.apache.mxnet.MXNetError

/** A call took longer than `CallOptions.withTimeout` allows. The model stays usable. */
final class CallTimeoutException(message: String) extends MXNetError(message)

/** The calling thread was interrupted, and is still marked so. The model stays usable. */
final class CallInterruptedException(message: String) extends MXNetError(message)
