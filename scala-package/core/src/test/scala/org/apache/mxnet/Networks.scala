package org.apache.mxnet

/** A network small enough to work out by hand. */
object Networks {

  /** `x => (x0 + 2 x1 + 10, 3 x0 + 4 x1 + 20)` under [[linearParams]]. */
  def linear(): Symbol = Symbol.api.FullyConnected(Some(Symbol.Variable("data")), num_hidden = 2, name = "fc")

  def linearParams(): Map[String, NDArray] =
    Map("fc_weight" -> matrix(2)(1, 2, 3, 4), "fc_bias" -> vector(10, 20))

  private def vector(values: Float*): NDArray = NDArray.array(values.toArray, Shape(values.length))

  def matrix(rows: Int)(values: Float*): NDArray =
    NDArray.array(values.toArray, Shape(rows, values.length / rows))

  def values(array: NDArray): Seq[Float] = array.toArray.toVector
}
