package org.apache.mxnet

/** A suite whose tests each run in a scope, number their nodes from zero, and must leave nothing behind. */
abstract class ScopedSuite extends RemxSuite {
  override def munitTestTransforms: List[TestTransform] = super.munitTestTransforms :+ new TestTransform(
    "scoped",
    test => test.withBody(() => assertNoLeak(new NameManager().withScope(inScope(test.body()))))
  )

  def vector(values: Float*): NDArray = NDArray.array(values.toArray, Shape(values.size))

  /** An array that holds 0, 1, 2 and so on. */
  def counting(dims: Int*): NDArray = NDArray.array(Array.tabulate(dims.product)(_.toFloat), Shape(dims: _*))

  def assertValues(array: NDArray, expected: Float*)(implicit location: munit.Location): Unit =
    assertEquals(array.toArray.toList, expected.toList)

  def assertMentions(error: Throwable, words: String*)(implicit location: munit.Location): Unit =
    for (word <- words) assert(error.getMessage.contains(word), s"'$word' is not in: ${error.getMessage}")

  private def inScope[T](body: => T): T = {
    val scope = new ResourceScope
    try body
    finally scope.close()
  }
}
