package org.apache.mxnet

/** The operator functions that `NDArray` inherits. */
abstract class NDArrayBase private[mxnet] ()
