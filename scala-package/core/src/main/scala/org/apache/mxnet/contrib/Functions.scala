package org.apache.mxnet.contrib

import org.apache.mxnet.{NDArrayContribFunctions, SymbolContribFunctions}

/** The untyped functions of `org.apache.mxnet.NDArray`, and those of the `_contrib_*` operators. */
object NDArray extends NDArrayContribFunctions

/** The untyped functions of `org.apache.mxnet.Symbol`, and those of the `_contrib_*` operators. */
object Symbol extends SymbolContribFunctions
