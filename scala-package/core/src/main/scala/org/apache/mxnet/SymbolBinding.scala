package org.apache.mxnet

import org.apache.mxnet.DType.DType
import org.apache.mxnet.internal.symbols.SymbolInference

/**
 * The ways to make an [[Executor]] of a [[Symbol]].
 *
 * `bind` takes arrays either in the order of `listArguments` and `listAuxiliaryStates`, or by name, and does not copy
 * them. `backward` overwrites an array of `argsGrad` if its request is "write", adds to it if that is "add", and leaves
 * it alone if that is "null". An argument that lacks the array or the request gets no gradient. Binding fails with the
 * names of all operators that lack a gradient which is asked for. `group2ctx` and `sharedExec` have no effect.
 */
abstract class SymbolBinding private[mxnet] () { this: Symbol =>
  import SymbolBinding._

  /**
   * Binds to new arrays of zeros, with shapes and types inferred from those of the inputs.
   *
   * @param gradReq the request for each argument whose name does not end in "data" or "label". If it is left out, it is
   *   "write", and a graph that cannot be trained still binds and predicts
   */
  def simpleBind(
      ctx: Context,
      gradReq: String = null,
      shapeDict: Map[String, Shape],
      typeDict: Map[String, DType] = null
  ): Executor = ResourceScope.using() {
    val request = Option(gradReq).getOrElse("write")
    Executor.requireGradReq(request)
    val (argDescs, auxDescs) =
      SymbolInference.variables(this, shapeDict, Option(typeDict).getOrElse(Map.empty))
    def allocate(desc: DataDesc): NDArray = NDArray.zeros(desc.shape, ctx, desc.dtype)
    val (args, aux) = (argDescs.map(allocate), auxDescs.map(allocate))
    val requests =
      argDescs.map(arg => if (arg.name.endsWith("data") || arg.name.endsWith("label")) "null" else request)
    val gradients = Executor.Gradients.lazily(requests).copy(isChecked = gradReq != null)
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
    val names = listArguments()
    val requests: IndexedSeq[Any] = gradReq match {
      case byName: Map[String @unchecked, Any @unchecked] =>
        byName.values.foreach(Executor.requireGradReq)
        names.map(byName.getOrElse(_, "null"))
      case each: Iterable[_] =>
        require(
          each.size == names.length,
          s"gradsReq has ${each.size} requests for (${names.mkString(", ")})"
        )
        each.toVector
      case forAll => names.map(_ => forAll)
    }
    requests.foreach(Executor.requireGradReq)
    val arrays = ordered(
      "argsGrad",
      names,
      if (argsGrad == null || argsGrad.isEmpty) Map.empty[String, NDArray] else argsGrad
    )
    val gradients = Executor.Gradients(
      requests.zip(arrays).map { case (request, array) => if (array == null) "null" else request.toString },
      arrays
    )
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
