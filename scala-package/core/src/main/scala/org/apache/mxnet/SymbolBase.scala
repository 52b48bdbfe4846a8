package org.apache.mxnet

/** The operator functions of the `Symbol` object. An input that is left out becomes a variable. */
abstract class SymbolBase private[mxnet] () extends SymbolFunctions {

  /** The operators with typed arguments. */
  val api: SymbolAPI.type = SymbolAPI

  /** Random sampling, with numbers or symbols as a distribution's parameters. */
  val random: SymbolRandomAPI.type = SymbolRandomAPI
}

/** The operators with typed arguments: `Symbol.api`. */
object SymbolAPI extends SymbolAPIBase {

  /** The [[CustomOp]] that is registered as `op_type`. `kwargs` has its inputs and its attributes. */
  def Custom(
      op_type: String,
      kwargs: scala.collection.mutable.Map[String, Any],
      name: String = null,
      attr: Map[String, String] = null
  ): Symbol =
    Symbol.Custom(name, attr)()(Option(kwargs).fold(Map.empty[String, Any])(_.toMap) + ("op_type" -> op_type))
}

/** Random sampling: `Symbol.random`. */
object SymbolRandomAPI extends SymbolRandomAPIBase

/** Evidence that `T` can be a distribution's parameter in `Symbol.random`. */
class SymbolOrScalar[T](val isScalar: Boolean)

object SymbolOrScalar {
  def apply[T](implicit ev: SymbolOrScalar[T]): SymbolOrScalar[T] = ev

  implicit object FloatWitness extends SymbolOrScalar[Float](true)
  implicit object IntWitness extends SymbolOrScalar[Int](true)
  implicit object SymbolWitness extends SymbolOrScalar[Symbol](false)
}
