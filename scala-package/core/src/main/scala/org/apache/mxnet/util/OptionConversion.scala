package org.apache.mxnet.util

import scala.language.implicitConversions

/** Import its members to pass `x` where a typed operator function asks for `Some(x)`. */
object OptionConversion {
  implicit def someWrapper[A](noSome: A): Option[A] = Option(noSome)
}
