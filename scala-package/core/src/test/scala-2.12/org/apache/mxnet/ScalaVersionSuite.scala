package org.apache.mxnet

/** What only Scala 2.12 has. */
class ScalaVersionSuite extends RemxSuite with KeepingChecks {
  keeps("a parallel collection")(Vector(_).par)
  keeps("a Traversable")(a => new Traversable[NDArray] { def foreach[U](f: NDArray => U): Unit = f(a) })
}
