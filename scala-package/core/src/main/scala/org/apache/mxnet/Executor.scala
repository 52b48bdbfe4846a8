package org.apache.mxnet

import org.apache.mxnet.internal.jni.{ExecutorNatives, Native}
import org.apache.mxnet.internal.memory.{Ledger, NativeResourceRef}
import org.apache.mxnet.internal.symbols.SymbolInference

/**
 * A graph bound to arrays. Each `forward` reads what the arrays hold at that moment, and overwrites `outputs`.
 *
 * {{{
 * val executor = net.simpleBind(Context.cpu(), "null", Map("data" -> Shape(1, 784)))
 * executor.copyParamsFrom(argParams, auxParams)
 * executor.argDict("data").set(pixels)
 * executor.forward()
 * executor.outputs(0).toArray
 * }}}
 *
 * Returned from a [[ResourceScope]], it takes its arrays along. `dispose` frees its outputs and the arrays that
 * `simpleBind` or `reshape` made for it, but none that were passed to `bind`.
 */
class Executor private (
    newHandle: Long,
    context: Context,
    args: IndexedSeq[(String, NDArray)],
    aux: IndexedSeq[(String, NDArray)],
    owned: Seq[NDArray],
    gradients: Executor.Gradients
) extends NativeResource
    with ResourceHolder {
  private[mxnet] val ref: NativeResourceRef = Ledger.register(this, newHandle, "Executor")

  /**
   * The results of the last `forward`; zeros before the first. An output whose shape depends on the data, as that of
   * `_contrib_boolean_mask` does, is replaced here by a new array whenever its shape changes.
   */
  val outputs: Array[NDArray] = currentOutputs().toArray

  private lazy val argsByName = Executor.byName(args)
  private lazy val auxByName = Executor.byName(aux)
  private var zeroGradients = Map.empty[String, NDArray]

  /** The bound arguments, by name. */
  def argDict: Map[String, NDArray] = argsByName

  /** The bound auxiliary states, by name. */
  def auxDict: Map[String, NDArray] = auxByName

  /** Each argument's gradient array, or null where it has none. Nothing ever writes to them. */
  def gradDict: Map[String, NDArray] = {
    val arrays = gradients match {
      case Executor.GivenGradients(byName) => byName
      case Executor.ZeroGradients => allocateGradients()
    }
    argDict.map { case (name, _) => (name, arrays.getOrElse(name, null)) }
  }

  /** Runs the graph. */
  def forward(): Unit = {
    val reshaped = Native.call(ExecutorNatives.forward(handle))
    if (reshaped.nonEmpty) replaceOutputs(reshaped.toSet)
  }

  /**
   * Copies `kwargs` into the arguments of those names, and runs the graph.
   *
   * @throws UnsupportedOperationException if `isTrain` is true
   */
  def forward(isTrain: Boolean, kwargs: (String, NDArray)*): Unit = {
    Executor.requireInference(isTrain)
    Executor.copyAll(Executor.pairs("argument", kwargs, argDict, allowExtra = false))
    forward()
  }

  /** Throws `UnsupportedOperationException`: there are no gradients. */
  def backward(): Unit = throw Executor.noTraining("backward")
  def backward(outGrad: NDArray): Unit = backward()
  def backward(outGrads: Array[NDArray]): Unit = backward()

  /**
   * Copies values into the bound arrays of the same names. If one of them does not fit, nothing is copied.
   *
   * @param allowExtraParams whether to skip names that the graph lacks, rather than fail
   */
  def copyParamsFrom(
      argParams: Map[String, NDArray],
      auxParams: Map[String, NDArray],
      allowExtraParams: Boolean = false
  ): Unit = Executor.copyAll(
    Executor.pairs("argument", argParams, argDict, allowExtraParams) ++
      Executor.pairs("auxiliary state", auxParams, auxDict, allowExtraParams)
  )

  def copyParamsFrom(argParams: Map[String, NDArray], allowExtraParams: Boolean): Unit =
    copyParamsFrom(argParams, null, allowExtraParams)

  def copyParamsFrom(argParams: Map[String, NDArray]): Unit = copyParamsFrom(argParams, null, false)

  /**
   * An executor for other input shapes. It shares the memory of every array that does not grow, and may outlive this
   * one.
   *
   * @param partialShaping whether arrays that `kwargs` does not name may change shape
   * @param allowUpSizing whether arrays may grow; those that do are new, and hold zeros
   */
  def reshape(
      partialShaping: Boolean = false,
      allowUpSizing: Boolean = false,
      kwargs: Map[String, Shape]
  ): Executor =
    ResourceScope.using() {
      def reshaped(desc: DataDesc, former: NDArray): NDArray =
        if (desc.shape == former.shape) Executor.share(former)
        else {
          val change = s"${desc.name} would change from ${former.shape} to ${desc.shape}"
          require(partialShaping || kwargs.contains(desc.name), s"$change, which needs partialShaping")
          if (desc.shape.toLongs.product > former.size) {
            require(allowUpSizing, s"$change, which needs allowUpSizing")
            NDArray.zeros(desc.shape, former.context, former.dtype)
          } else if (desc.shape.product == 0) NDArray.zeros(desc.shape, former.context, former.dtype)
          else former.reshape(desc.shape)
        }
      val symbol = graph()
      val (argDescs, auxDescs) =
        SymbolInference.variables(symbol, kwargs, argDict.map(arg => (arg._1, arg._2.dtype)))
      val newArgs = argDescs.map(desc => reshaped(desc, argDict(desc.name)))
      val newAux = auxDescs.map(desc => reshaped(desc, auxDict(desc.name)))
      val newGradients = if (gradients == Executor.NoGradients) gradients else Executor.ZeroGradients
      Executor.bind(symbol, context, newArgs, newAux, newArgs ++ newAux, newGradients)
    }

  /** The graph as text, followed by the shapes and types of the bound arrays. */
  def debugStr: String = ResourceScope.using() {
    val symbol = graph()
    val arrays = args ++ aux ++ symbol.listOutputs().zip(outputs)
    symbol.debugStr + arrays.map { case (name, array) => s"$name: ${array.shape} ${array.dtype}\n" }.mkString
  }

  override def dispose(): Unit = {
    super.dispose()
    (owned ++ outputs).foreach(_.dispose())
  }

  override def heldResources: AnyRef = (outputs, args, aux, gradients)

  private[mxnet] override def afterRelease(): Unit = synchronized(zeroGradients).values.foreach(_.dispose())

  private def currentOutputs(): IndexedSeq[NDArray] =
    NDArray.wrapAll(Native.call(ExecutorNatives.outputs(handle)), context)

  /** A new output takes the old one's place in its scope, whichever scope the caller is in. */
  private def replaceOutputs(indices: Set[Int]): Unit = synchronized {
    for ((output, index) <- ResourceScope.detached(currentOutputs()).zipWithIndex)
      if (!indices(index)) output.dispose()
      else {
        Ledger.synchronized(Option(outputs(index).record.scope).foreach(_.add(output)))
        outputs(index).dispose()
        outputs(index) = output
      }
  }

  private def graph(): Symbol = Symbol.from(ExecutorNatives.symbol(handle))

  /** On first use only, since they would double a model's memory for programs that never look. */
  private def allocateGradients(): Map[String, NDArray] = synchronized {
    if (zeroGradients.isEmpty && !isDisposed) zeroGradients = ResourceScope.detached {
      argDict.collect {
        case (name, array) if !name.endsWith("data") && !name.endsWith("label") =>
          (name, NDArray.zeros(array.shape, context, array.dtype))
      }
    }
    zeroGradients
  }
}

object Executor {
  private[mxnet] sealed trait Gradients
  private[mxnet] final case class GivenGradients(byName: Map[String, NDArray]) extends Gradients
  private[mxnet] case object ZeroGradients extends Gradients
  private[mxnet] val NoGradients: Gradients = GivenGradients(Map.empty)

  /** @param owned the arrays that the executor's `dispose` frees */
  private[mxnet] def bind(
      symbol: Symbol,
      ctx: Context,
      args: IndexedSeq[NDArray],
      aux: IndexedSeq[NDArray],
      owned: Seq[NDArray],
      gradients: Gradients = NoGradients
  ): Executor = {
    val context = Context.resolve(ctx)
    val (namedArgs, namedAux) = (symbol.listArguments().zip(args), symbol.listAuxiliaryStates().zip(aux))
    val handle = Native.call {
      val (argHandles, auxHandles) = (NativeResource.handles(args), NativeResource.handles(aux))
      ExecutorNatives.bind(symbol.handle, argHandles, auxHandles, NumpyScope.isNumpyShape, context.gpuIndex)
    }
    new Executor(handle, context, namedArgs, namedAux, owned, gradients)
  }

  /** The same memory, with a lifetime of its own. */
  private def share(array: NDArray): NDArray =
    NDArray.wrap(Native.call(ExecutorNatives.share(array.handle)), array.context)

  /** The same memory for a model to keep, whatever becomes of these arrays and their scope. */
  private[mxnet] def shared(arrays: Map[String, NDArray]): Map[String, NDArray] =
    if (arrays == null) Map.empty
    else ResourceScope.detached(arrays.map { case (name, array) => (name, share(array)) })

  private[mxnet] def requireGradReq(gradReq: Any): Unit =
    require(Set[Any]("null", "write", "add")(gradReq), s"gradReq must be null, write or add, not $gradReq")

  private[mxnet] def requireFits(name: String, value: NDArray, target: NDArray): Unit =
    if (value.shape != target.shape)
      throw new MXNetError(s"$name is bound as ${target.shape}, but the value for it is ${value.shape}")

  private[mxnet] def requireDistinct(names: IndexedSeq[String]): Unit = {
    val repeated = names.diff(names.distinct).distinct
    require(repeated.isEmpty, s"several variables of the graph are called ${repeated.mkString(", ")}")
  }

  private[mxnet] def requireInference(isTrain: Boolean): Unit =
    if (isTrain) throw noTraining("forward with isTrain = true")

  private[mxnet] def noTraining(what: String): UnsupportedOperationException =
    new UnsupportedOperationException(s"$what is part of training, which remx does not do")

  private def byName(arrays: IndexedSeq[(String, NDArray)]): Map[String, NDArray] = {
    requireDistinct(arrays.map(_._1))
    arrays.toMap
  }

  /** Each value with the bound array that it is for. */
  private def pairs(
      role: String,
      values: Iterable[(String, NDArray)],
      targets: Map[String, NDArray],
      allowExtra: Boolean
  ): Vector[(NDArray, NDArray)] = Option(values).toVector.flatten.flatMap { case (name, value) =>
    require(allowExtra || targets.contains(name), s"the graph has no $role called $name")
    targets.get(name).map { target =>
      requireFits(name, value, target)
      (value, target)
    }
  }

  private def copyAll(pairs: Vector[(NDArray, NDArray)]): Unit =
    for ((value, target) <- pairs if value ne target) value.copyTo(target)
}
