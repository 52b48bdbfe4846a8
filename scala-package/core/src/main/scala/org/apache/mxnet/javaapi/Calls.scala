package org.apache.mxnet.javaapi

import org.apache.mxnet
import org.apache.mxnet.internal.arrays.NDArrayCalls

/** Unwraps the arguments of the generated Java functions, and wraps their results. */
private[javaapi] object Calls {

  /** `arguments` are keys and values by turns, with null for a value that is left out. */
  def typed(operator: String, out: mxnet.NDArray, arguments: Array[AnyRef]): Array[NDArray] = {
    val unwrapped = arguments.toVector.map {
      case array: NDArray => array.nd
      case arrays: Array[NDArray] => arrays.map(_.nd)
      case other => other
    }
    NDArrayCalls.typed(operator, Option(out))(unwrapped: _*).arr.map(new NDArray(_))
  }

  def unwrap(array: NDArray): mxnet.NDArray = if (array == null) null else array.nd
}
