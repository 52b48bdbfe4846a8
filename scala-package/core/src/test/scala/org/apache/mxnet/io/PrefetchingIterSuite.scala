package org.apache.mxnet.io

import org.apache.mxnet.{DataBatch, RemxSuite}
import org.apache.mxnet.io.IteratorsSuite._

/** Not a `ScopedSuite`, since batches that are read ahead belong to no scope. */
class PrefetchingIterSuite extends RemxSuite {
  test("it joins and renames batches, and hasNext consumes none") {
    val joined =
      new PrefetchingIter(Vector(rows(3, 2), rows(3, 2)), Vector(Map("data" -> "a"), Map("data" -> "b")))
    assertEquals(joined.provideDataDesc.map(_.name).mkString, "ab")
    assert(joined.hasNext && joined.hasNext)
    assertEquals(joined.next().data.length, 2)
    joined.reset()
    assertEquals(pass(joined), "01/0 20/1")
    joined.dispose()
    intercept[IllegalStateException](joined.hasNext)
  }

  test("it throws what its source threw") {
    val broken = new ResizeIter(rows(1, 1), 1) {
      override def next(): DataBatch = throw new ArithmeticException
    }
    intercept[ArithmeticException](new PrefetchingIter(Vector(broken)).next())
  }
}
