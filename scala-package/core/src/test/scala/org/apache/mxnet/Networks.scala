package org.apache.mxnet

/** A network small enough to work out by hand. */
object Networks {

  /** `x => (x0 + 2 x1 + 10, 3 x0 + 4 x1 + 20)` under [[linearParams]]. */
  def linear(): Symbol = Symbol.api.FullyConnected(Some(Symbol.Variable("data")), num_hidden = 2, name = "fc")

  def linearParams(): Map[String, NDArray] =
    Map("fc_weight" -> matrix(2)(1, 2, 3, 4), "fc_bias" -> vector(10, 20))

  def vector(values: Float*): NDArray = NDArray.array(values.toArray, Shape(values.length))

  def matrix(rows: Int)(values: Float*): NDArray =
    NDArray.array(values.toArray, Shape(rows, values.length / rows))

  def values(array: NDArray): Seq[Float] = array.toArray.toVector
}

/** A suite whose tests each run in a scope and number their nodes from zero. */
abstract class ScopedSuite extends RemxSuite {
  def scoped(name: String)(body: => Any)(implicit location: munit.Location): Unit =
    test(name)(new NameManager().withScope(ResourceScope.using() { body; () }))

  def assertValues(array: NDArray, expected: Float*)(implicit location: munit.Location): Unit =
    assertEquals(Networks.values(array), expected.toVector: Seq[Float])

  def assertMentions(error: Throwable, words: String*)(implicit location: munit.Location): Unit =
    for (word <- words) assert(error.getMessage.contains(word), s"'$word' is not in: ${error.getMessage}")
}
