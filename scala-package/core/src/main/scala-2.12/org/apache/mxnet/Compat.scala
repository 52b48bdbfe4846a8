package org.apache.mxnet

import scala.collection.{mutable, parallel, TraversableView}

/** What differs between the collection libraries of Scala 2.12 and 2.13. */
private[mxnet] object Compat {
  type Traversable[+A] = scala.collection.Traversable[A]

  val Converters: scala.collection.JavaConverters.type = scala.collection.JavaConverters

  def isLazy(value: Any): Boolean = value match {
    case _: Stream[_] | _: TraversableView[_, _] => true
    case _ => false
  }

  /** The array or plain collection behind a wrapper, or else the value itself. */
  def unwrap(value: AnyRef): AnyRef = value match {
    case wrapped: mutable.WrappedArray[_] => wrapped.array
    case collection: parallel.ParIterable[_] => collection.seq
    case iterable: Iterable[_] => iterable
    case onlyForeach: Traversable[_] => onlyForeach.view.take(ResourceScope.LazyElementLimit).toVector
    case other => other
  }
}
