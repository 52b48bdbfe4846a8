package org.apache.mxnet

import scala.collection.parallel.immutable.ParVector
import scala.util.Using

/** What only Scala 2.13 has. */
class ScalaVersionSuite extends RemxSuite with KeepingChecks {
  keeps("a parallel collection")(ParVector(_))
  keeps("a LazyList")(a => LazyList.fill(3)(a))
  keeps("an infinite LazyList")(LazyList.continually(_))

  test("scala.util.Using closes a scope") {
    val (kept, freed) = Using.resource(new ResourceScope) { scope =>
      val arrays = (NDArray.ones(1), NDArray.ones(1))
      scope.moveToOuterScope(arrays._1)
      arrays
    }
    assertEquals((kept.isDisposed, freed.isDisposed), (false, true))
    kept.dispose()
  }
}
