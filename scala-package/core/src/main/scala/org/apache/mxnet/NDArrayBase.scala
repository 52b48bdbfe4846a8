package org.apache.mxnet

/** The operator functions of the `NDArray` object. */
abstract class NDArrayBase private[mxnet] () extends NDArrayFunctions {

  /** The operators with typed arguments. */
  val api: NDArrayAPI.type = NDArrayAPI

  /** Random sampling, with numbers or arrays as a distribution's parameters. */
  val random: NDArrayRandomAPI.type = NDArrayRandomAPI
}

/** The operators with typed arguments: `NDArray.api`. */
object NDArrayAPI extends NDArrayAPIBase

/** Random sampling: `NDArray.random`. */
object NDArrayRandomAPI extends NDArrayRandomAPIBase

/** Evidence that `T` can be a distribution's parameter in `NDArray.random`. */
class NDArrayOrScalar[T](val isScalar: Boolean)

object NDArrayOrScalar {
  def apply[T](implicit ev: NDArrayOrScalar[T]): NDArrayOrScalar[T] = ev

  implicit object FloatWitness extends NDArrayOrScalar[Float](true)
  implicit object IntWitness extends NDArrayOrScalar[Int](true)
  implicit object NDArrayWitness extends NDArrayOrScalar[NDArray](false)
}
