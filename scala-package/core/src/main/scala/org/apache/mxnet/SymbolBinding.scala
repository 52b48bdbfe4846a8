package org.apache.mxnet

import org.apache.mxnet.DType.DType
import org.apache.mxnet.internal.symbols.SymbolInference

/**
 * The ways to make an [[Executor]] of a [[Symbol]].
 *
 * `bind` takes arrays either in the order of `listArguments` and `listAuxiliaryStates`, or by name, and does not copy
 * them. Nothing computes gradients, so `argsGrad` is only handed back by `gradDict`. `group2ctx` and `sharedExec` have
 * no effect.
 */
abstract class SymbolBinding private[mxnet] () { this: Symbol =>
  import SymbolBinding._

  /** Binds to new arrays of zeros, with shapes and types inferred from those of the inputs. */
  def simpleBind(
      ctx: Context,
      gradReq: String = "write",
      shapeDict: Map[String, Shape],
      typeDict: Map[String, DType] = null
  ): Executor = ResourceScope.using() {
    Executor.requireGradReq(gradReq)
    val (argDescs, auxDescs) =
      SymbolInference.variables(this, shapeDict, Option(typeDict).getOrElse(Map.empty))
    def allocate(desc: DataDesc): NDArray = NDArray.zeros(desc.shape, ctx, desc.dtype)
    val (args, aux) = (argDescs.map(allocate), auxDescs.map(allocate))
    val gradients = if (gradReq == "null") Executor.NoGradients else Executor.ZeroGradients
    Executor.bind(this, ctx, args, aux, args ++ aux, gradients)
  }

  def simpleBind(ctx: Context, gradReq: String, descs: collection.IndexedSeq[DataDesc]): Executor =
    simpleBind(
      ctx,
      gradReq,
      descs.map(desc => desc.name -> desc.shape).toMap,
      descs.map(desc => desc.name -> desc.dtype).toMap
    )

  def bind(ctx: Context, args: Listed): Executor = bindTo(ctx, args, null, "write", Nil)
  def bind(ctx: Context, args: Listed, argsGrad: Listed): Executor = bindTo(ctx, args, argsGrad, "write", Nil)
  def bind(ctx: Context, args: Listed, argsGrad: Named): Executor = bindTo(ctx, args, argsGrad, "write", Nil)
  def bind(ctx: Context, args: Named): Executor = bindTo(ctx, args, null, "write", Nil)
  def bind(ctx: Context, args: Named, argsGrad: Listed): Executor = bindTo(ctx, args, argsGrad, "write", Nil)
  def bind(ctx: Context, args: Named, argsGrad: Named): Executor = bindTo(ctx, args, argsGrad, "write", Nil)

  def bind(
      ctx: Context,
      args: Listed,
      argsGrad: Listed,
      gradReq: String,
      auxStates: Listed,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradReq, auxStates)

  def bind(
      ctx: Context,
      args: Listed,
      argsGrad: Listed,
      gradReq: String,
      auxStates: Named,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradReq, auxStates)

  def bind(
      ctx: Context,
      args: Listed,
      argsGrad: Named,
      gradReq: String,
      auxStates: Listed,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradReq, auxStates)

  def bind(
      ctx: Context,
      args: Listed,
      argsGrad: Named,
      gradReq: String,
      auxStates: Named,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradReq, auxStates)

  def bind(
      ctx: Context,
      args: Named,
      argsGrad: Listed,
      gradReq: String,
      auxStates: Listed,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradReq, auxStates)

  def bind(
      ctx: Context,
      args: Named,
      argsGrad: Listed,
      gradReq: String,
      auxStates: Named,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradReq, auxStates)

  def bind(
      ctx: Context,
      args: Named,
      argsGrad: Named,
      gradReq: String,
      auxStates: Listed,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradReq, auxStates)

  def bind(
      ctx: Context,
      args: Named,
      argsGrad: Named,
      gradReq: String,
      auxStates: Named,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradReq, auxStates)

  def bind(
      ctx: Context,
      args: Listed,
      argsGrad: Listed,
      gradsReq: collection.Seq[String],
      auxStates: Listed,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradsReq, auxStates)

  def bind(
      ctx: Context,
      args: Listed,
      argsGrad: Listed,
      gradsReq: collection.Seq[String],
      auxStates: Named,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradsReq, auxStates)

  def bind(
      ctx: Context,
      args: Listed,
      argsGrad: Named,
      gradsReq: collection.Seq[String],
      auxStates: Listed,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradsReq, auxStates)

  def bind(
      ctx: Context,
      args: Listed,
      argsGrad: Named,
      gradsReq: collection.Seq[String],
      auxStates: Named,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradsReq, auxStates)

  def bind(
      ctx: Context,
      args: Named,
      argsGrad: Listed,
      gradsReq: collection.Seq[String],
      auxStates: Listed,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradsReq, auxStates)

  def bind(
      ctx: Context,
      args: Named,
      argsGrad: Listed,
      gradsReq: collection.Seq[String],
      auxStates: Named,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradsReq, auxStates)

  def bind(
      ctx: Context,
      args: Named,
      argsGrad: Named,
      gradsReq: collection.Seq[String],
      auxStates: Listed,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradsReq, auxStates)

  def bind(
      ctx: Context,
      args: Named,
      argsGrad: Named,
      gradsReq: collection.Seq[String],
      auxStates: Named,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradsReq, auxStates)

  def bind(
      ctx: Context,
      args: Listed,
      argsGrad: Listed,
      gradsReq: Map[String, String],
      auxStates: Listed,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradsReq, auxStates)

  def bind(
      ctx: Context,
      args: Listed,
      argsGrad: Listed,
      gradsReq: Map[String, String],
      auxStates: Named,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradsReq, auxStates)

  def bind(
      ctx: Context,
      args: Listed,
      argsGrad: Named,
      gradsReq: Map[String, String],
      auxStates: Listed,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradsReq, auxStates)

  def bind(
      ctx: Context,
      args: Listed,
      argsGrad: Named,
      gradsReq: Map[String, String],
      auxStates: Named,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradsReq, auxStates)

  def bind(
      ctx: Context,
      args: Named,
      argsGrad: Listed,
      gradsReq: Map[String, String],
      auxStates: Listed,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradsReq, auxStates)

  def bind(
      ctx: Context,
      args: Named,
      argsGrad: Listed,
      gradsReq: Map[String, String],
      auxStates: Named,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradsReq, auxStates)

  def bind(
      ctx: Context,
      args: Named,
      argsGrad: Named,
      gradsReq: Map[String, String],
      auxStates: Listed,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradsReq, auxStates)

  def bind(
      ctx: Context,
      args: Named,
      argsGrad: Named,
      gradsReq: Map[String, String],
      auxStates: Named,
      group2ctx: Devices,
      sharedExec: Executor
  ): Executor =
    bindTo(ctx, args, argsGrad, gradsReq, auxStates)

  private def bindTo(
      ctx: Context,
      args: Arrays,
      argsGrad: Arrays,
      gradReq: Any,
      auxStates: Arrays
  ): Executor = {
    gradReq match {
      case byName: Map[_, _] => byName.values.foreach(Executor.requireGradReq)
      case each: Iterable[_] => each.foreach(Executor.requireGradReq)
      case forAll => Executor.requireGradReq(forAll)
    }
    val names = listArguments()
    val gradients =
      if (argsGrad == null || argsGrad.isEmpty) Executor.NoGradients
      else Executor.GivenGradients(names.zip(ordered("argsGrad", names, argsGrad)).toMap)
    val aux = complete("auxStates", listAuxiliaryStates(), if (auxStates == null) Nil else auxStates)
    Executor.bind(this, ctx, complete("args", names, args), aux, Nil, gradients)
  }
}

private[mxnet] object SymbolBinding {
  type Listed = collection.Seq[NDArray]
  type Named = Map[String, NDArray]
  type Devices = Map[String, Context]

  /** `Listed` or `Named`. */
  private type Arrays = Iterable[AnyRef]

  /** One array for each name, or null where there is none. */
  private def ordered(what: String, names: IndexedSeq[String], arrays: Arrays): IndexedSeq[NDArray] =
    (arrays: AnyRef) match {
      case named: Named @unchecked => names.map(named.getOrElse(_, null))
      case _ =>
        require(arrays.size == names.length, s"$what has ${arrays.size} arrays for (${names.mkString(", ")})")
        arrays.toVector.map(_.asInstanceOf[NDArray])
    }

  private def complete(what: String, names: IndexedSeq[String], arrays: Arrays): IndexedSeq[NDArray] = {
    val found = ordered(what, names, arrays)
    for ((name, array) <- names.zip(found)) require(array != null, s"$what has no array for $name")
    found
  }
}
