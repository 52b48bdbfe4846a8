package org.apache.mxnet

import org.apache.mxnet.DType.DType
import org.apache.mxnet.internal.symbols.SymbolCalls.{binary, withScalar}
import org.apache.mxnet.internal.jni.{Native, SymbolNatives}
import org.apache.mxnet.internal.memory.{Ledger, NativeResourceRef}
import org.apache.mxnet.internal.symbols.{SymbolCalls, SymbolInference}

/**
 * The outputs of a graph of operators. A symbol never changes, and keeps what it was built from alive, so the parts
 * may be disposed once the whole exists.
 *
 * {{{
 * val data = Symbol.Variable("data")
 * val net = Symbol.api.FullyConnected(Some(data), num_hidden = 10, name = "fc") * 2
 * net.listArguments() // data, fc_weight, fc_bias
 * }}}
 *
 * Arithmetic and comparisons work element by element, on a symbol of the same shape or on a number.
 */
class Symbol private (newHandle: Long) extends SymbolBinding with NativeResource {
  private[mxnet] val ref: NativeResourceRef = Ledger.register(this, newHandle, "Symbol")

  def +(other: Symbol): Symbol = binary("_Plus", this, other)
  def +[V](other: V): Symbol = withScalar("_PlusScalar", this, other)
  def -(other: Symbol): Symbol = binary("_Minus", this, other)
  def -[V](other: V): Symbol = withScalar("_MinusScalar", this, other)
  def *(other: Symbol): Symbol = binary("_Mul", this, other)
  def *[V](other: V): Symbol = withScalar("_MulScalar", this, other)
  def /(other: Symbol): Symbol = binary("_Div", this, other)
  def /[V](other: V): Symbol = withScalar("_DivScalar", this, other)
  def %(other: Symbol): Symbol = binary("_Mod", this, other)
  def %[V](other: V): Symbol = withScalar("_ModScalar", this, other)
  def **(other: Symbol): Symbol = binary("_Power", this, other)
  def **[V](other: V): Symbol = withScalar("_PowerScalar", this, other)
  def >(other: Symbol): Symbol = binary("_greater", this, other)
  def >[V](other: V): Symbol = withScalar("_greater_scalar", this, other)
  def >=(other: Symbol): Symbol = binary("_greater_equal", this, other)
  def >=[V](other: V): Symbol = withScalar("_greater_equal_scalar", this, other)
  def <(other: Symbol): Symbol = binary("_lesser", this, other)
  def <[V](other: V): Symbol = withScalar("_lesser_scalar", this, other)
  def <=(other: Symbol): Symbol = binary("_lesser_equal", this, other)
  def <=[V](other: V): Symbol = withScalar("_lesser_equal_scalar", this, other)

  /** The same graph, with a lifetime of its own. */
  override def clone(): Symbol = Symbol.Group(this)

  /** One of the outputs. */
  def get(index: Int): Symbol = Symbol.from(SymbolNatives.output(handle, index))

  /** The output that `listOutputs` calls `name`. */
  def get(name: String): Symbol = {
    val outputs = listOutputs()
    val index = outputs.indexOf(name)
    require(
      index >= 0,
      s"no output is called $name; the last ones are ${outputs.takeRight(5).mkString(", ")}"
    )
    require(outputs.lastIndexOf(name) == index, s"several outputs are called $name")
    get(index)
  }

  /** A symbol whose outputs are all the variables and intermediate results of this one. */
  def getInternals(): Symbol = Symbol.from(SymbolNatives.internals(handle))

  /** A copy in which `symbols` replace the variables of those names, and the last node is called `name`. */
  def apply(name: String, symbols: Map[String, Symbol]): Symbol = {
    val (variables, replacements) = symbols.toVector.unzip
    Symbol.from(
      SymbolNatives.substitute(handle, name, variables.toArray, NativeResource.handles(replacements))
    )
  }

  /** The inputs, weights and labels. */
  def listArguments(): IndexedSeq[String] = Native.call(SymbolNatives.arguments(handle)).toVector

  def listOutputs(): IndexedSeq[String] = Native.call(SymbolNatives.outputs(handle)).toVector

  /** The variables that a checkpoint stores under `aux:`, such as the moving mean of a `BatchNorm`. */
  def listAuxiliaryStates(): IndexedSeq[String] = Native.call(SymbolNatives.auxiliaryStates(handle)).toVector

  /** The arguments that only feed training losses, and so never affect an output. */
  private[mxnet] def labelInputs: Set[String] =
    listArguments().toSet -- Native.call(SymbolNatives.neededVariables(handle))

  /**
   * The types of the arguments, outputs and auxiliary states, or three nulls if these do not decide them all.
   *
   * @param args in the order of `listArguments`; null for one that is unknown
   */
  def inferType(args: DType*): (Seq[DType], Seq[DType], Seq[DType]) =
    SymbolInference.types(this, inOrder(args)).orNulls

  def inferType(kwargs: Map[String, DType]): (Seq[DType], Seq[DType], Seq[DType]) =
    SymbolInference.types(this, kwargs).orNulls

  /**
   * The shapes of the arguments, outputs and auxiliary states, or three nulls if these do not decide them all. An
   * unknown extent is 0, or -1 under [[NumpyScope]].
   *
   * @param args in the order of `listArguments`; null for one that is unknown
   */
  def inferShape(args: Shape*): (IndexedSeq[Shape], IndexedSeq[Shape], IndexedSeq[Shape]) =
    SymbolInference.shapes(this, inOrder(args)).orNulls

  def inferShape(kwargs: Map[String, Shape]): (IndexedSeq[Shape], IndexedSeq[Shape], IndexedSeq[Shape]) =
    SymbolInference.shapes(this, kwargs).orNulls

  def inferShape(
      args: collection.IndexedSeq[DataDesc]
  ): (IndexedSeq[Shape], IndexedSeq[Shape], IndexedSeq[Shape]) =
    SymbolInference.shapes(this, args.map(desc => desc.name -> desc.shape)).orNulls

  /** The shape of `keys(i)`, or of argument `i` if `keys` is null, is `values` from `indPtr(i)` to `indPtr(i + 1)`. */
  def inferShape(
      keys: Array[String],
      indPtr: Array[Int],
      values: Array[Int]
  ): (IndexedSeq[Shape], IndexedSeq[Shape], IndexedSeq[Shape]) = {
    val shapes = (1 until indPtr.length).map(i => Shape(values.slice(indPtr(i - 1), indPtr(i)).toVector))
    require(
      keys == null || keys.length == shapes.length,
      s"there are ${keys.length} keys for ${shapes.length} shapes"
    )
    SymbolInference.shapes(this, if (keys == null) inOrder(shapes) else keys.toVector.zip(shapes)).orNulls
  }

  /** One attribute of the last node. Files spell an operator's annotations as `__key__`; either is found. */
  def attr(key: String): Option[String] = {
    val attrs = listAttr()
    attrs.get(key).orElse(attrs.get(s"__${key}__"))
  }

  /** The attributes of the last node. */
  def listAttr(): Map[String, String] = {
    val flat = Native.call(SymbolNatives.attributes(handle))
    SymbolCalls.readable(flat.grouped(2).map(pair => (pair(0), pair(1))).toMap)
  }

  /** The attributes of every node that has any, by the node's name. */
  def attrMap(): Map[String, Map[String, String]] =
    Native.call(SymbolNatives.allAttributes(handle)).grouped(3).toVector.groupBy(_.head).map {
      case (node, entries) =>
        (node, SymbolCalls.readable(entries.map(entry => (entry(1), entry(2))).toMap))
    }

  /** The graph as text, one node to a line. */
  def debugStr: String = Native.call(SymbolNatives.describe(handle))

  /** The graph as a checkpoint's symbol file has it. */
  def toJson: String = Native.call(SymbolNatives.toJson(handle))

  /** Writes `toJson` to a file. */
  def save(fname: String): Unit = Native.call(SymbolNatives.save(handle, fname))

  private def inOrder[A](values: collection.Seq[A]): IndexedSeq[(String, A)] = {
    val names = listArguments()
    require(values.length <= names.length, s"the graph has ${names.length} arguments, not ${values.length}")
    names.zip(values)
  }
}

object Symbol extends SymbolBase {

  /**
   * An input or a weight.
   *
   * @param shape and `dType` are what inference assumes unless it is told otherwise
   * @param kwargs further attributes, whose keys start and end with `__`
   */
  def Variable(
      name: String,
      attr: Map[String, String] = null,
      shape: Shape = null,
      lrMult: Option[Float] = None,
      wdMult: Option[Float] = None,
      dType: DType = null,
      kwargs: Map[String, String] = Map.empty[String, String]
  ): Symbol = {
    require(name != null, "a variable needs a name")
    for (key <- kwargs.keys)
      require(
        key.startsWith("__") && key.endsWith("__"),
        s"the key $key must start and end with two underscores"
      )
    val hints = Map[String, Option[Any]](
      "__shape__" -> Option(shape),
      "__lr_mult__" -> lrMult,
      "__wd_mult__" -> wdMult,
      "__dtype__" -> Option(dType).map(_.id)
    ).collect { case (key, Some(value)) => (key, value.toString) }
    from(SymbolNatives.variable(name, SymbolCalls.flattened(SymbolCalls.stored(attr) ++ hints ++ kwargs)))
  }

  /** One symbol with the outputs of all of these. */
  def Group(symbols: Symbol*): Symbol = from(SymbolNatives.group(NativeResource.handles(symbols)))

  /** Reads a symbol file of any MXNet release. */
  def load(fname: String): Symbol = from(SymbolNatives.load(fname))

  /** Reads the text of a symbol file. */
  def loadJson(json: String): Symbol = from(SymbolNatives.fromJson(json))

  /** Applies any operator, by its name, to inputs in order. */
  def createFromListedSymbols(operator: String, name: String = null, attr: Map[String, String] = null)(
      symbols: Array[Symbol],
      paramKwargs: Map[String, String] = null
  ): Symbol =
    SymbolCalls.untyped(operator, name, attr, Option(symbols).toVector.flatMap(_.toVector), paramKwargs)

  /** Applies any operator, by its name, to named inputs. */
  def createFromNamedSymbols(operator: String, name: String = null, attr: Map[String, String] = null)(
      symbols: Map[String, Symbol],
      paramKwargs: Map[String, String] = null
  ): Symbol = {
    val kwargs = Seq[Map[String, Any]](symbols, paramKwargs).filter(_ != null).flatten.toMap
    SymbolCalls.untyped(operator, name, attr, Nil, kwargs)
  }

  @deprecated("Use createFromNamedSymbols", "0.1.2")
  def createFromNamedSymbolsNoCheck(operator: String, name: String = null, attr: Map[String, String] = null)(
      kwargs: Map[String, Any]
  ): Symbol = SymbolCalls.untyped(operator, name, attr, Nil, kwargs)

  @deprecated("Use createFromListedSymbols", "0.1.2")
  def createFromListedSymbolsNoCheck(operator: String, name: String = null, attr: Map[String, String] = null)(
      symbols: Array[Symbol],
      kwargs: Map[String, Any] = null
  ): Symbol = SymbolCalls.untyped(operator, name, attr, Option(symbols).toVector.flatMap(_.toVector), kwargs)

  /** A constant of zeros. Inference fills in the extents that `shape` leaves unknown. */
  def zeros(shape: Shape, dType: DType = DType.Float32, ctx: Context = null): Symbol =
    SymbolCalls.typed("_zeros", null, null)("shape", shape, "dtype", dType, "ctx", ctx)

  /** A constant of ones. Inference fills in the extents that `shape` leaves unknown. */
  def ones(shape: Shape, dType: DType = DType.Float32, ctx: Context = null): Symbol =
    SymbolCalls.typed("_ones", null, null)("shape", shape, "dtype", dType, "ctx", ctx)

  /** The values from `start` up to `stop`, or from 0 up to `start`, `step` apart and each `repeat` times. */
  def arange(
      start: Float,
      stop: Option[Float] = None,
      step: Float = 1.0f,
      repeat: Int = 1,
      name: String = null,
      dType: DType = DType.Float32
  ): Symbol = arange(start, stop, step, repeat, false, name, dType)

  /** @param infer_range whether shape inference decides the length, in place of `stop` */
  def arange(
      start: Float,
      stop: Option[Float],
      step: Float,
      repeat: Int,
      infer_range: Boolean,
      name: String,
      dType: DType
  ): Symbol = {
    val always = Map[String, Any](
      "start" -> start,
      "step" -> step,
      "repeat" -> repeat,
      "infer_range" -> infer_range,
      "dtype" -> dType
    )
    SymbolCalls.untyped("_arange", name, null, Nil, always ++ stop.map("stop" -> _))
  }

  /** The first to the power of the second, element by element. */
  def pow(sym1: Symbol, sym2: Symbol): Symbol = sym1 ** sym2
  def pow[V](sym: Symbol, number: V): Symbol = sym ** number
  def pow[V](number: V, sym: Symbol): Symbol = new SymbolConversions(number) ** sym

  /** The larger of the two, element by element. */
  def max(left: Symbol, right: Symbol): Symbol = binary("_Maximum", left, right)
  def max[V](left: Symbol, right: V): Symbol = withScalar("_MaximumScalar", left, right)
  def max[V](left: V, right: Symbol): Symbol = withScalar("_MaximumScalar", right, left)

  /** The smaller of the two, element by element. */
  def min(left: Symbol, right: Symbol): Symbol = binary("_Minimum", left, right)
  def min[V](left: Symbol, right: V): Symbol = withScalar("_MinimumScalar", left, right)
  def min[V](left: V, right: Symbol): Symbol = withScalar("_MinimumScalar", right, left)

  /** 1 where the two are equal, and 0 elsewhere. */
  def equal(left: Symbol, right: Symbol): Symbol = binary("_equal", left, right)
  def equal[V](left: Symbol, right: V): Symbol = withScalar("_equal_scalar", left, right)
  def equal[V](left: V, right: Symbol): Symbol = withScalar("_equal_scalar", right, left)

  /** 1 where the two differ, and 0 elsewhere. */
  def notEqual(left: Symbol, right: Symbol): Symbol = binary("_not_equal", left, right)
  def notEqual[V](left: Symbol, right: V): Symbol = withScalar("_not_equal_scalar", left, right)
  def notEqual[V](left: V, right: Symbol): Symbol = withScalar("_not_equal_scalar", right, left)

  /** 1 where `left > right`, and 0 elsewhere. */
  def greater(left: Symbol, right: Symbol): Symbol = left > right
  def greater[V](left: Symbol, right: V): Symbol = left > right

  /** 1 where `left >= right`, and 0 elsewhere. */
  def greaterEqual(left: Symbol, right: Symbol): Symbol = left >= right
  def greaterEqual[V](left: Symbol, right: V): Symbol = left >= right

  /** 1 where `left < right`, and 0 elsewhere. */
  def lesser(left: Symbol, right: Symbol): Symbol = left < right
  def lesser[V](left: Symbol, right: V): Symbol = left < right

  /** 1 where `left <= right`, and 0 elsewhere. */
  def lesserEqual(left: Symbol, right: Symbol): Symbol = left <= right
  def lesserEqual[V](left: Symbol, right: V): Symbol = left <= right

  private[mxnet] def from(native: => Long): Symbol = new Symbol(Native.call(native))
}
