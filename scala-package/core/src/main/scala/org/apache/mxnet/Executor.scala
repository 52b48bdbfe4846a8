package org.apache.mxnet

import java.lang.ref.WeakReference

import org.apache.mxnet.internal.jni.{ExecutorNatives, Native}
import org.apache.mxnet.internal.memory.{Ledger, NativeResourceRef}
import org.apache.mxnet.internal.symbols.SymbolInference

/**
 * A graph bound to arrays. Each `forward` reads what the arrays hold at that moment, and overwrites `outputs`.
 * `backward` then fills the arrays of `gradDict`.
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
  private lazy val gradsByName = Executor.byName(args.map(_._1).zip(gradientArrays()))
  private var ownGradients: IndexedSeq[NDArray] = null
  private var hasSetGradients = false
  @volatile private var monitorCallback: MXMonitorCallback = null

  /** The bound arguments, by name. */
  def argDict: Map[String, NDArray] = argsByName

  /** The bound auxiliary states, by name. */
  def auxDict: Map[String, NDArray] = auxByName

  /** Each argument's gradient array, or null where it has none. */
  def gradDict: Map[String, NDArray] = gradsByName

  private[mxnet] def argArrays: Array[NDArray] = args.map(_._2).toArray
  private[mxnet] def auxArrays: Array[NDArray] = aux.map(_._2).toArray
  private[mxnet] def gradArrays: Array[NDArray] = gradientArrays().toArray

  /** Predicts. */
  def forward(): Unit = run(isTrain = false)

  /**
   * Copies `kwargs` into the arguments of those names, and runs the graph.
   *
   * @param isTrain whether `Dropout` drops, and `BatchNorm` uses the batch's statistics and updates its moving ones
   */
  def forward(isTrain: Boolean, kwargs: (String, NDArray)*): Unit = {
    Executor.copyAll(Executor.pairs("argument", kwargs, argDict, allowExtra = false))
    run(isTrain)
  }

  /** Computes the gradients of the last `forward`, for a graph whose outputs are losses. */
  def backward(): Unit = backward(Array.empty[NDArray])

  /** Computes the gradients of the last `forward` from that of the first output. */
  def backward(outGrad: NDArray): Unit = {
    require(outGrad != null, "outGrad is null")
    backward(Array(outGrad))
  }

  /**
   * Computes the gradients of the last `forward`.
   *
   * @param outGrads the gradients of the outputs. That of a loss is ignored, so it may be null or, at the end, left out
   */
  def backward(outGrads: Array[NDArray]): Unit = {
    require(outGrads != null, "outGrads is null")
    setGradients()
    Native.call(ExecutorNatives.backward(handle, outGrads.map(grad => if (grad == null) 0L else grad.handle)))
    report()
  }

  /** Shows `callback` each node's outputs after a `forward`, and its inputs' gradients after a `backward`. */
  final def setMonitorCallback(callback: MXMonitorCallback): Unit = {
    Native.call(ExecutorNatives.setMonitored(handle, callback != null))
    monitorCallback = callback
  }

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
   * An executor for other input shapes. It shares the memory of every array that does not grow, gradients included,
   * and may outlive this one.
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
      def reshaped(desc: DataDesc, former: NDArray): NDArray = {
        val change = s"${desc.name} would change from ${former.shape} to ${desc.shape}"
        val (changes, grows) = (desc.shape != former.shape, desc.shape.toLongs.product > former.size)
        require(
          !changes || partialShaping || kwargs.contains(desc.name),
          s"$change, which needs partialShaping"
        )
        require(!grows || allowUpSizing, s"$change, which needs allowUpSizing")
        Executor.resized(former, desc.shape)
      }
      val symbol = graph()
      val (argDescs, auxDescs) =
        SymbolInference.variables(symbol, kwargs, argDict.map(arg => (arg._1, arg._2.dtype)))
      val newArgs = argDescs.map(desc => reshaped(desc, argDict(desc.name)))
      val newAux = auxDescs.map(desc => reshaped(desc, auxDict(desc.name)))
      val newGradients = Option(gradients.arrays).orElse(Option(synchronized(ownGradients))) match {
        case Some(arrays) => gradients.copy(arrays = Executor.resizedLike(newArgs, arrays))
        case None => gradients.copy(origin = new WeakReference(this))
      }
      val owned = newArgs ++ newAux ++ Option(newGradients.arrays).toVector.flatten.filter(_ != null)
      Executor.bind(symbol, context, newArgs, newAux, owned, newGradients.copy(isChecked = false))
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

  override def heldResources: AnyRef = (outputs, args, aux, gradients.arrays)

  private[mxnet] override def afterRelease(): Unit =
    Option(synchronized(ownGradients)).toVector.flatten.filter(_ != null).foreach(_.dispose())

  private def run(isTrain: Boolean): Unit = {
    val reshaped = Native.call(ExecutorNatives.forward(handle, isTrain))
    if (reshaped.nonEmpty) replaceOutputs(reshaped.toSet)
    report()
  }

  private def report(): Unit =
    for (callback <- Option(monitorCallback); name <- Native.call(ExecutorNatives.reportNames(handle)))
      callback.invoke(name, Native.call(ExecutorNatives.nextReport(handle)))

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

  /** Our own are made on first use only, since they would double a model's memory for programs that only predict. */
  private def gradientArrays(): IndexedSeq[NDArray] = Option(gradients.arrays).getOrElse(synchronized {
    requireAlive()
    if (ownGradients == null) ownGradients = ResourceScope.detached {
      Option(gradients.origin.get).filterNot(_.isDisposed) match {
        case Some(origin) => Executor.resizedLike(args.map(_._2), origin.gradientArrays())
        case None =>
          args.zip(gradients.requests).map { case ((_, array), request) =>
            if (request == "null") null else NDArray.zeros(array.shape, context, array.dtype)
          }
      }
    }
    ownGradients
  })

  /** From then on the engine holds the arrays, as it does the arguments. */
  private def setGradients(): Unit = synchronized {
    if (!hasSetGradients) {
      val wanted = gradientArrays().zip(gradients.requests).collect { case (array, "write" | "add") => array }
      Native.call(ExecutorNatives.setGradients(handle, NativeResource.handles(wanted)))
      hasSetGradients = true
    }
  }
}

/** What a `Monitor` installs. It owns the array whose handle it is given. */
private[mxnet] trait MXMonitorCallback {
  def invoke(name: String, arr: Long): Unit
}

object Executor {

  /**
   * @param requests one of `Requests` for each argument
   * @param arrays one for each argument, or null where none is asked for. If all is null, the executor makes its own
   * @param isChecked whether an operator without a gradient fails the binding, and not only the first training pass
   * @param origin an executor whose gradients the executor's own are to share
   */
  private[mxnet] final case class Gradients(
      requests: IndexedSeq[String],
      arrays: IndexedSeq[NDArray],
      isChecked: Boolean = true,
      origin: WeakReference[Executor] = new WeakReference[Executor](null)
  )

  private[mxnet] object Gradients {
    def lazily(requests: IndexedSeq[String]): Gradients = Gradients(requests, null)
  }

  private val Requests = Vector("null", "write", "add")

  /**
   * @param owned the arrays that the executor's `dispose` frees
   * @param wanted null for no gradients
   */
  private[mxnet] def bind(
      symbol: Symbol,
      ctx: Context,
      args: IndexedSeq[NDArray],
      aux: IndexedSeq[NDArray],
      owned: Seq[NDArray],
      wanted: Gradients = null
  ): Executor = {
    val context = Context.resolve(ctx)
    val (namedArgs, namedAux) = (symbol.listArguments().zip(args), symbol.listAuxiliaryStates().zip(aux))
    val gradients = Option(wanted).getOrElse(Gradients(args.map(_ => "null"), args.map(_ => null)))
    gradients.requests.foreach(requireGradReq)
    for (
      arrays <- Option(gradients.arrays);
      ((name, arg), (array, request)) <- namedArgs.zip(arrays.zip(gradients.requests))
    )
      if (request != "null" && (array.shape, array.dtype) != ((arg.shape, arg.dtype)))
        throw new MXNetError(
          s"$name is ${arg.shape} ${arg.dtype}, but the array for its gradient is ${array.shape} ${array.dtype}"
        )
    val handle = Native.call {
      ExecutorNatives.bind(
        symbol.handle,
        NativeResource.handles(args),
        NativeResource.handles(aux),
        gradients.requests.map(Requests.indexOf(_)).toArray,
        gradients.isChecked,
        NumpyScope.isNumpyShape,
        context.gpuIndex
      )
    }
    val executor = new Executor(handle, context, namedArgs, namedAux, owned, gradients)
    if (gradients.arrays != null) executor.setGradients()
    executor
  }

  /** The leading elements of `array` under a lifetime of their own or, if it has too few, zeros. */
  private def resized(array: NDArray, shape: Shape): NDArray =
    if (shape == array.shape) share(array)
    else if (shape.toLongs.product > array.size || shape.product == 0)
      NDArray.zeros(shape, array.context, array.dtype)
    else array.reshape(shape)

  private def resizedLike(args: IndexedSeq[NDArray], arrays: IndexedSeq[NDArray]): IndexedSeq[NDArray] =
    args.zip(arrays).map { case (arg, array) => if (array == null) null else resized(array, arg.shape) }

  /** The same memory, with a lifetime of its own. */
  private def share(array: NDArray): NDArray =
    NDArray.wrap(Native.call(ExecutorNatives.share(array.handle)), array.context)

  /** The same memory for a model to keep, whatever becomes of these arrays and their scope. */
  private[mxnet] def shared(arrays: Map[String, NDArray]): Map[String, NDArray] =
    if (arrays == null) Map.empty
    else ResourceScope.detached(arrays.map { case (name, array) => (name, share(array)) })

  private[mxnet] def requireGradReq(gradReq: Any): Unit =
    require(Requests.contains[Any](gradReq), s"gradReq must be null, write or add, not $gradReq")

  private[mxnet] def requireFits(name: String, value: NDArray, target: NDArray): Unit =
    if (value.shape != target.shape)
      throw new MXNetError(s"$name is bound as ${target.shape}, but the value for it is ${value.shape}")

  private[mxnet] def requireDistinct(names: IndexedSeq[String]): Unit = {
    val repeated = names.diff(names.distinct).distinct
    require(repeated.isEmpty, s"several variables of the graph are called ${repeated.mkString(", ")}")
  }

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
