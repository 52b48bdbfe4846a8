package org.apache.mxnet.internal.arrays

import scala.reflect.{ClassTag, classTag}

import org.apache.mxnet.{NDArray, NDArrayFuncReturn}
import org.apache.mxnet.internal.jni.{Native, SymbolNatives}
import org.apache.mxnet.internal.symbols.SymbolCalls

/** Turns the arguments of the generated array functions into inputs and attributes. */
private[mxnet] object NDArrayCalls {

  /** Arrays among `args` are inputs. Other values fill the operator's attributes in order, and win over `kwargs`. */
  def untyped(operator: String, kwargs: Map[String, Any], args: collection.Seq[Any]): NDArrayFuncReturn = {
    val inputs = Vector.newBuilder[NDArray]
    var values = Vector.empty[Any]
    args.foreach {
      case array: NDArray => inputs += array
      case result: NDArrayFuncReturn => inputs ++= result.arr
      case value => values :+= value
    }
    val named = if (kwargs == null) Map.empty[String, Any] else kwargs
    val attrs = if (values.isEmpty) named - "out" else named - "out" ++ inOrder(operator, values)
    NDArray.invokeInto(
      operator,
      inputs.result(),
      spelled(operator, attrs),
      outputs(named.getOrElse("out", null))
    )
  }

  /**
   * `arguments` are keys and values by turns; `None` and null are left out. An input whose key ends in `?` is dropped
   * unless the attributes call for it, as the bias is under `no_bias`.
   */
  def typed(operator: String, out: Option[NDArray])(arguments: Any*): NDArrayFuncReturn = {
    var inputs = Vector.empty[(String, NDArray)]
    var attrs = Map.empty[String, String]
    present(arguments).foreach {
      case (key, array: NDArray) => inputs :+= key -> array
      case (key, arrays: Array[NDArray]) => inputs ++= arrays.map(key -> _)
      case (key, value) => attrs += key -> value.toString
    }
    lazy val needed = Native.call(SymbolNatives.inputNames(operator, SymbolCalls.flattened(attrs))).toSet
    val taken = inputs.collect { case (key, array) if !key.endsWith("?") || needed(key.init) => array }
    NDArray.invokeInto(operator, taken, attrs, outputs(out))
  }

  /** The operator that draws from a distribution whose parameters are of type `T`. */
  def sampler[T: ClassTag](isScalar: Boolean, forScalars: Option[String], forArrays: String): String =
    if (!isScalar) forArrays
    else
      forScalars.getOrElse(throw new IllegalArgumentException(s"$forArrays takes arrays, not ${classTag[T]}"))

  /** Pairs up alternating keys and values, and unwraps or drops options. */
  def present(arguments: collection.Seq[Any]): Iterator[(String, Any)] =
    Iterator.range(0, arguments.length, 2).flatMap { i =>
      val value = arguments(i + 1) match {
        case Some(inner) => Option(inner)
        case None => None
        case other => Option(other)
      }
      value.iterator.map((arguments(i).toString, _))
    }

  def spelled(operator: String, attrs: Map[String, Any]): Map[String, String] = attrs.map {
    case (key, value) =>
      require(value != null, s"$operator: $key is null")
      (key, value.toString)
  }

  private def inOrder(operator: String, values: Vector[Any]): Vector[(String, Any)] = {
    val keys = Native.call(SymbolNatives.attributeNames(operator)).toVector
    require(
      values.length <= keys.length,
      s"$operator has the attributes (${keys.mkString(", ")}), but was given (${values.mkString(", ")})"
    )
    keys.zip(values)
  }

  private def outputs(out: Any): Vector[NDArray] = out match {
    case null => Vector.empty
    case array: NDArray => Vector(array)
    case result: NDArrayFuncReturn => result.arr.toVector
    case option: Option[_] => option.toVector.flatMap(outputs)
    case arrays: collection.Seq[_] => arrays.toVector.flatMap(outputs)
    case arrays: Array[_] => arrays.toVector.flatMap(outputs)
    case other => throw new IllegalArgumentException(s"out must hold arrays, not $other")
  }
}
