package org.apache.mxnet

import scala.annotation.nowarn
import scala.collection.{immutable, mutable}

/** What differs between the collection libraries of Scala 2.12 and 2.13. */
private[mxnet] object Compat {
  type Traversable[+A] = Iterable[A]

  val Converters: scala.jdk.CollectionConverters.type = scala.jdk.CollectionConverters

  @nowarn("cat=deprecation")
  def isLazy(value: Any): Boolean = value match {
    case _: LazyList[_] | _: Stream[_] | _: collection.View[_] => true
    case _ => false
  }

  /** The array or plain collection behind a wrapper, or else the value itself. */
  def unwrap(value: AnyRef): AnyRef = value match {
    case wrapped: immutable.ArraySeq[_] => wrapped.unsafeArray
    case wrapped: mutable.ArraySeq[_] => wrapped.array
    // Parallel collections are a library of their own, so their types cannot be named here.
    case parallel: IterableOnce[_] if isParallel(parallel) => parallel.iterator.toVector
    case other => other
  }

  private def isParallel(collection: IterableOnce[_]): Boolean =
    !collection
      .isInstanceOf[Iterator[_]] && collection.getClass.getName.startsWith("scala.collection.parallel.")
}
