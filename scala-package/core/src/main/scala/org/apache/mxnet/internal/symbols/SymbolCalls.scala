package org.apache.mxnet.internal.symbols

import java.util.Locale

import org.apache.mxnet.{NameManager, NativeResource, Symbol}
import org.apache.mxnet.internal.arrays.NDArrayCalls
import org.apache.mxnet.internal.jni.SymbolNatives

/** Turns the arguments of the symbol functions into a new node. */
private[mxnet] object SymbolCalls {

  /** Graphs store these as `__lr_mult__` and so on; both spellings read them. */
  private val Hints = Set("ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage")

  /** The inputs are either all in `args`, or all in `kwargs` among the operator's attributes. */
  def untyped(
      operator: String,
      name: String,
      attr: Map[String, String],
      args: collection.Seq[Symbol],
      kwargs: Map[String, Any]
  ): Symbol = {
    val all = if (kwargs == null) Map.empty[String, Any] else kwargs
    val named = all.collect { case (key, symbol: Symbol) => (key, symbol) }.toVector
    require(
      args.isEmpty || named.isEmpty,
      s"$operator takes its inputs either by position or by name, but got both (${named.map(_._1).mkString(", ")})"
    )
    val settings = flattened(stored(NDArrayCalls.spelled(operator, all -- named.map(_._1))))
    val annotations = flattened(stored(attr))
    val (keys, inputs) = if (named.isEmpty) (null, args) else (named.map(_._1).toArray, named.map(_._2))
    val nodeName = NameManager.current.get(Option(name), operator.toLowerCase(Locale.ROOT))
    Symbol.from(
      SymbolNatives.compose(operator, nodeName, settings, annotations, keys, NativeResource.handles(inputs))
    )
  }

  /** `arguments` are keys and values by turns; `None` and null are left out. */
  def typed(operator: String, name: String, attr: Map[String, String])(arguments: Any*): Symbol = {
    var listed = Vector.empty[Symbol]
    var kwargs = Map.empty[String, Any]
    NDArrayCalls.present(arguments).foreach {
      case (_, symbols: Array[Symbol]) => listed ++= symbols
      // The normal distribution's parameters have other names as inputs than as attributes.
      case ("loc", symbol: Symbol) if operator == "sample_normal" => kwargs += "mu" -> symbol
      case ("scale", symbol: Symbol) if operator == "sample_normal" => kwargs += "sigma" -> symbol
      case other => kwargs += other
    }
    untyped(operator, name, attr, listed, kwargs)
  }

  def binary(operator: String, left: Symbol, right: Symbol): Symbol =
    untyped(operator, null, null, Vector(left, right), null)

  def withScalar(operator: String, symbol: Symbol, scalar: Any): Symbol =
    untyped(operator, null, null, Vector(symbol), Map("scalar" -> scalar))

  /** A user's attributes under the keys that a graph stores. */
  def stored(attr: Map[String, String]): Map[String, String] =
    if (attr == null) Map.empty
    else attr.map { case (key, value) => (if (Hints(key)) s"__${key}__" else key, value) }

  /** A node's attributes, with each hint under its short key too. */
  def readable(attrs: Map[String, String]): Map[String, String] =
    attrs ++ Hints.flatMap(hint => attrs.get(s"__${hint}__").map(hint -> _))

  /** Keys and values by turns, as the engine takes them. */
  def flattened(attrs: Map[String, String]): Array[String] =
    attrs.iterator.flatMap { case (key, value) => Iterator(key, value) }.toArray
}
