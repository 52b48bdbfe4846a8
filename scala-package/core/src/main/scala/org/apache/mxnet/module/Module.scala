package org.apache.mxnet.module

import scala.annotation.varargs

import org.apache.mxnet._
import org.apache.mxnet.internal.training.{ExecutorGroup, StateFiles, Trainer}
import org.apache.mxnet.optimizer.SGD

/**
 * The module of one graph. It binds anew whenever a batch has other shapes than the last.
 *
 * Its arrays and its optimizer's states belong to no [[ResourceScope]], so it still works after the scope that it
 * was made in. `close` frees them.
 */
class Module private (
    devices: Vector[(Context, Float)],
    original: Symbol,
    val dataNames: IndexedSeq[String],
    labelNames: Vector[String],
    fixedNames: Set[String]
) extends BaseModule
    with AutoCloseable {

  /**
   * @param labelNames inputs that are neither data nor parameters, and need no value except in training
   * @param contexts each runs a share of every batch
   * @param workLoadList the proportions of those shares, if they are not equal
   * @param fixedParamNames weights that training leaves as they are
   */
  def this(
      symbolVar: Symbol,
      dataNames: collection.IndexedSeq[String] = IndexedSeq("data"),
      labelNames: collection.IndexedSeq[String] = IndexedSeq("softmax_label"),
      contexts: Array[Context] = Context.cpu(),
      workLoadList: Option[collection.IndexedSeq[Float]] = None,
      fixedParamNames: Option[Set[String]] = None
  ) = this(
    Module.devices(contexts, workLoadList),
    symbolVar,
    Option(dataNames).toVector.flatten,
    Option(labelNames).toVector.flatten.filter(_ != null),
    fixedParamNames.getOrElse(Set.empty[String])
  )

  private val graph = ResourceScope.detached(original.clone())
  private var weights = Map.empty[String, NDArray]
  private var states = Map.empty[String, NDArray]
  private var initialized = false
  private var binding: Option[Module.Binding] = None
  private var trainer: Option[Trainer] = None
  private var ownsTrainer = false
  private var monitor: Option[Monitor] = None

  /** The weights' gradients, once a `backward` or another module needs them to outlast the binding. */
  private var gradients = Map.empty[String, NDArray]

  /** The labels that the last `forward` was not given. */
  private var lackingLabels = Set.empty[String]

  /** The name and the bytes of a checkpoint's states file, until there is an optimizer to read it. */
  private var savedStates: Option[(String, Array[Byte])] = None

  override def getSymbol: Symbol = if (original.isDisposed) graph.clone() else original

  override def outputNames: IndexedSeq[String] = graph.listOutputs()

  override def dataShapes: IndexedSeq[DataDesc] = bound.data

  override def labelShapes: IndexedSeq[DataDesc] = bound.labels.orNull

  override def outputShapes: IndexedSeq[(String, Shape)] = outputNames.zip(group.outputShapes)

  /** @param sharedModule a bound module whose parameters this one is to use, without copying them */
  override def bind(
      dataShapes: collection.IndexedSeq[DataDesc],
      labelShapes: Option[collection.IndexedSeq[DataDesc]] = None,
      forTraining: Boolean = true,
      inputsNeedGrad: Boolean = false,
      forceRebind: Boolean = false,
      sharedModule: Option[BaseModule] = None,
      gradReq: String = "write"
  ): Unit =
    if (binding.isDefined && !forceRebind)
      BaseModule.logger.warn("The module is bound already; bind did nothing")
    else {
      Executor.requireGradReq(gradReq)
      require(forTraining || !inputsNeedGrad, "inputsNeedGrad needs forTraining")
      for ((sharedWeights, sharedStates) <- sharedModule.map(_.getParams)) share(sharedWeights, sharedStates)
      val lender = sharedModule.collect { case module: Module if module.isBound && module.ne(this) => module }
      for (module <- lender if forTraining && module.bound.mode.forTraining)
        replaceGradients(Executor.shared(module.lastingGradients()))
      val mode = Module.Mode(forTraining, inputsNeedGrad, gradReq)
      rebind(dataShapes.toVector, labelShapes.flatMap(Option(_)).map(_.toVector), mode)
      lender.filter(_.hasOptimizer && !hasOptimizer).foreach(borrowOptimizer)
    }

  /** Binds to inputs of other shapes, and keeps the parameters. */
  def reshape(
      dataShapes: collection.IndexedSeq[DataDesc],
      labelShapes: Option[collection.IndexedSeq[DataDesc]] = None
  ): Unit = rebind(dataShapes.toVector, labelShapes.flatMap(Option(_)).map(_.toVector), bound.mode)

  override def getParams: (Map[String, NDArray], Map[String, NDArray]) = {
    requireInitialized()
    (weights, states)
  }

  override def initParams(
      initializer: Initializer = new Uniform(0.01f),
      argParams: Map[String, NDArray] = null,
      auxParams: Map[String, NDArray] = null,
      allowMissing: Boolean = false,
      forceInit: Boolean = false,
      allowExtra: Boolean = false
  ): Unit = if (!initialized || forceInit) {
    requireBound()
    val sources = for {
      (own, supplied) <- Vector(weights -> argParams, states -> auxParams)
      (name, array) <- own.toVector.sortBy(_._1)
    } yield {
      val source = Option(supplied).flatMap(_.get(name))
      val isFilledOtherwise = supplied == null && (initializer != null || initialized)
      require(
        source.isDefined || allowMissing || isFilledOtherwise,
        s"there is no value for the parameter $name"
      )
      source.foreach(Executor.requireFits(name, _, array))
      (name, array, source)
    }
    for ((name, array, source) <- sources) source match {
      case Some(value) => if (value ne array) value.copyTo(array)
      case None => if (initializer != null) initializer(name, array)
    }
    initialized = true
  }

  /** With `allowMissing`, a misspelled name would go unnoticed, so a name that the graph lacks needs `allowExtra`. */
  override def setParams(
      argParams: Map[String, NDArray],
      auxParams: Map[String, NDArray],
      allowMissing: Boolean = false,
      forceInit: Boolean = true,
      allowExtra: Boolean = false
  ): Unit = {
    if (allowMissing && !allowExtra)
      for {
        (supplied, known) <- Seq(argParams -> executor.argDict, auxParams -> executor.auxDict)
        if supplied != null
        name <- supplied.keys
      } require(known.contains(name), s"the graph has no parameter called $name")
    super.setParams(argParams, auxParams, allowMissing, forceInit, allowExtra)
  }

  override def initOptimizer(
      kvstore: String = "local",
      optimizer: Optimizer = new SGD(),
      resetOptimizer: Boolean = true,
      forceInit: Boolean = false
  ): Unit = initOptimizerAfter(Vector.empty, kvstore, optimizer, resetOptimizer, forceInit)

  /** Trains with another module's optimizer and its states, for as long as that module keeps them. */
  def borrowOptimizer(sharedModule: Module): Unit = if (!trainer.contains(sharedModule.training)) {
    sharedModule.training.requireKnown(weights.keys)
    replaceTrainer(Some(sharedModule.training), isOwn = false)
  }

  override def forward(dataBatch: DataBatch, isTrain: Option[Boolean] = None): Unit = {
    requireInitialized()
    val trains = isTrain.getOrElse(bound.mode.forTraining)
    val data = Module.reshaped(Option(dataBatch.provideDataDesc).getOrElse(dataShapes), dataBatch.data)
    val labelArrays = Option(dataBatch.label).getOrElse(Vector.empty[NDArray])
    val isResized = data.map(_.shape) != dataShapes.map(_.shape)
    if (isResized || trains && labelArrays.nonEmpty) {
      val labels = labelsOf(dataBatch, labelArrays, trains)
      if (isResized || labels.map(_.map(_.shape)) != bound.labels.map(_.map(_.shape)))
        rebind(data, labels, bound.mode)
    }
    val labels = bound.labelArguments.zip(labelArrays).collect { case (Some(name), array) => (name, array) }
    lackingLabels = bound.neededLabels -- labels.map(_._1)
    group.forward(trains, dataShapes.map(_.name).zip(dataBatch.data) ++ labels)
  }

  override def backward(outGrads: Array[NDArray] = null): Unit = {
    requireInitialized()
    require(bound.mode.forTraining, "backward needs a module that was bound with forTraining = true")
    require(
      lackingLabels.isEmpty,
      s"the graph needs the label ${lackingLabels.mkString(", ")}, but the last batch had none of that name"
    )
    group.backward(Option(outGrads).getOrElse(Array.empty[NDArray]))
    lastingGradients()
  }

  override def update(): Unit = training.step(weights, group.weightGradients)

  override def getOutputsMerged(): IndexedSeq[NDArray] = group.mergedOutputs

  override def getOutputs(): IndexedSeq[IndexedSeq[NDArray]] = group.outputs

  override def getInputGradsMerged(): IndexedSeq[NDArray] = inputsWithGradient.map(group.mergedInputGradient)

  override def getInputGrads(): IndexedSeq[IndexedSeq[NDArray]] = inputsWithGradient.map(group.inputGradients)

  override def updateMetric(evalMetric: EvalMetric, labels: collection.IndexedSeq[NDArray]): Unit =
    BaseModule.usingMerged(getOutputs(), getOutputsMerged())(
      evalMetric.update(Option(labels).toVector.flatten, _)
    )

  override def installMonitor(monitor: Monitor): Unit = {
    group.executors.foreach(monitor.install)
    this.monitor = Some(monitor)
  }

  /** Writes the optimizer's states and its counts of updates. The file is replaced whole or not at all. */
  def saveOptimizerStates(fname: String): Unit = StateFiles.save(fname, training.states)

  def loadOptimizerStates(fname: String): Unit = StateFiles.load(fname, training.states)

  /**
   * Writes the graph, the parameters and, if asked, `PREFIX-0007.states`. The params file appears last, so an epoch
   * that has one is complete.
   */
  def saveCheckpoint(prefix: String, epoch: Int, saveOptStates: Boolean = false): Unit = {
    requireInitialized()
    if (saveOptStates) saveOptimizerStates(Model.statesFile(prefix, epoch))
    Model.saveCheckpoint(prefix, epoch, graph, weights, states)
  }

  /** Frees the module's parameters, inputs, outputs and gradients, and its optimizer's states. */
  override def close(): Unit = {
    binding.foreach(_.group.dispose())
    replaceTrainer(None, isOwn = false)
    replaceGradients(Map.empty)
    replaceParams(Map.empty, Map.empty)
    graph.dispose()
  }

  private[mxnet] def executor: Executor = group.executors.head

  /** In the order of the graph's arguments, which is that of the optimizer's indices. */
  private[mxnet] def weightNames: Vector[String] = graph.listArguments().toVector.filter(weights.contains)

  /** Readies `optimizer` for weights whose indices follow those of the `earlier` ones. */
  private[mxnet] def introduce(optimizer: Optimizer, earlier: Vector[String] = Vector.empty): Unit = {
    optimizer.setIdx2Name((earlier ++ weightNames).zipWithIndex.map(_.swap).toMap)
    optimizer.setSymbol(graph)
    optimizer.setRescaleGrad(1f / group.batchSize)
  }

  private[mxnet] def trainWith(updater: MXKVStoreUpdater, isOwn: Boolean): Unit =
    replaceTrainer(Some(new Trainer(updater, weightNames)), isOwn)

  private[module] def initOptimizerAfter(
      earlier: Vector[String],
      kvstore: String,
      optimizer: Optimizer,
      resetOptimizer: Boolean,
      forceInit: Boolean
  ): Unit = {
    requireBound()
    requireInitialized()
    KVStore.requireLocal(kvstore)
    if (hasOptimizer && !forceInit)
      BaseModule.logger.warn("The module has an optimizer already; initOptimizer did nothing")
    else {
      val fresh = new Trainer(Optimizer.getUpdater(optimizer), earlier ++ weightNames)
      try for ((file, bytes) <- savedStates) StateFiles.restore(file, bytes, fresh.states)
      catch {
        case failure: RuntimeException =>
          fresh.updater.dispose()
          throw failure
      }
      savedStates = None
      if (resetOptimizer) introduce(optimizer, earlier)
      replaceTrainer(Some(fresh), isOwn = true)
    }
  }

  /** Binds as `other` is bound, and to its parameters. */
  private[module] def bindLike(
      other: Module,
      data: collection.IndexedSeq[DataDesc],
      labels: Option[collection.IndexedSeq[DataDesc]]
  ): Unit = {
    val Module.Mode(forTraining, inputsNeedGrad, gradReq) = other.bound.mode
    bind(data, labels, forTraining, inputsNeedGrad, false, Some(other), gradReq)
  }

  private[module] override def isBound: Boolean = binding.isDefined

  private[module] override def hasOptimizer: Boolean = trainer.isDefined

  /** Takes as its parameters new references to the memory of these arrays. */
  private[mxnet] def share(argParams: Map[String, NDArray], auxParams: Map[String, NDArray]): Unit = {
    replaceParams(Executor.shared(argParams), Executor.shared(auxParams))
    initialized = true
  }

  private def replaceParams(newWeights: Map[String, NDArray], newStates: Map[String, NDArray]): Unit = {
    for ((old, kept) <- Seq(weights -> newWeights, states -> newStates); (name, array) <- old)
      if (!kept.get(name).exists(_ eq array)) array.dispose()
    weights = newWeights
    states = newStates
  }

  private def replaceGradients(next: Map[String, NDArray]): Unit = {
    gradients.values.foreach(_.dispose())
    gradients = next
  }

  private def replaceTrainer(next: Option[Trainer], isOwn: Boolean): Unit = {
    if (ownsTrainer) trainer.foreach(_.updater.dispose())
    trainer = next
    ownsTrainer = isOwn
  }

  private def lastingGradients(): Map[String, NDArray] = {
    if (gradients.isEmpty) gradients = Executor.shared(group.weightGradients)
    gradients
  }

  /** A module that was bound without labels still trains on a batch's, under the constructor's names. */
  private def labelsOf(
      batch: DataBatch,
      arrays: IndexedSeq[NDArray],
      trains: Boolean
  ): Option[IndexedSeq[DataDesc]] =
    if (arrays.isEmpty) None
    else {
      def named = Some(labelNames).filter(trains && _.length == arrays.length).map(Module.describe(_, arrays))
      val described = Seq(Option(batch.provideLabelDesc), bound.labels).flatten.find(_.nonEmpty)
      described.map(Module.reshaped(_, arrays)).orElse(named).orElse(bound.labels)
    }

  /** Leaves the module as it was if the new shapes do not suit the graph. */
  private def rebind(
      data: IndexedSeq[DataDesc],
      labels: Option[IndexedSeq[DataDesc]],
      mode: Module.Mode
  ): Unit = {
    val arguments = graph.listArguments().toSet
    val described = labels.toVector.flatten
    // An iterator calls its label `label` unless told otherwise, while `labelNames` says what the graph calls it.
    val goesByPosition = mode.forTraining && !described.exists(label => arguments(label.name)) &&
      described.length == labelNames.length
    val labelArguments =
      (if (goesByPosition) labelNames else described.map(_.name)).map(Some(_).filter(arguments))
    val inputs =
      data ++ described.zip(labelArguments).collect { case (label, Some(name)) => label.copy(name = name) }
    val notParameters = graph.labelInputs ++ labelNames ++ dataNames ++ inputs.map(_.name)
    val held = if (initialized) (weights ++ states) -- notParameters else Map.empty[String, NDArray]
    val variables = arguments ++ graph.listAuxiliaryStates()
    val context = devices.head._1

    def parameter(desc: DataDesc): NDArray = held.get(desc.name) match {
      case Some(array) if array.context.gpuIndex != Context.resolve(context).gpuIndex =>
        array.convert(desc.dtype, SparseFormat.DEFAULT, context)
      case Some(array) => if (array.dtype == desc.dtype) array else array.asType(desc.dtype)
      case None =>
        require(!initialized, s"there is no value for the parameter ${desc.name}")
        NDArray.zeros(desc.shape, context, desc.dtype)
    }
    def request(name: String): String = {
      val isWanted =
        if (notParameters(name)) mode.inputsNeedGrad && data.exists(_.name == name) else !fixedNames(name)
      if (mode.forTraining && isWanted) mode.gradReq else "null"
    }
    val shapes = held.collect { case (name, array) if variables(name) => (name, array.shape) }
    // forTraining is the default, so a graph that cannot be trained must still bind and predict.
    val plan = ExecutorGroup.Plan(
      graph,
      inputs,
      notParameters,
      shapes,
      parameter,
      request,
      gradients,
      mode.inputsNeedGrad
    )
    val fresh = ExecutorGroup.bind(plan, devices.map(_._1), devices.map(_._2))
    binding.foreach(_.group.dispose())
    val neededLabels = (graph.labelInputs ++ labelNames.filter(arguments)) -- data.map(_.name)
    binding = Some(Module.Binding(fresh, data, labels, labelArguments, neededLabels, mode))
    replaceParams(executor.argDict -- notParameters, executor.auxDict)
    monitor.foreach(installMonitor)
  }

  private def inputsWithGradient: IndexedSeq[String] = {
    require(
      bound.mode.inputsNeedGrad,
      "the data has gradients only in a module that was bound with inputsNeedGrad = true"
    )
    dataShapes.map(_.name)
  }

  private def training: Trainer = {
    requireOpen()
    require(hasOptimizer, "the module has no optimizer: call initOptimizer first")
    trainer.get
  }

  private def group: ExecutorGroup = bound.group

  private def bound: Module.Binding = {
    requireBound()
    binding.get
  }

  private def requireBound(): Unit = {
    requireOpen()
    require(binding.isDefined, "the module is not bound: call bind first")
  }

  private def requireInitialized(): Unit = {
    requireOpen()
    require(initialized, "the module has no parameters: call initParams or setParams first")
  }

  private def requireOpen(): Unit =
    if (graph.isDisposed) throw new IllegalStateException("the module is closed")
}

object Module {

  /**
   * Reads a checkpoint. The module has its parameters, and only needs `bind`.
   *
   * @param loadOptimizerStates whether its first optimizer is to go on from the checkpoint's states
   */
  def loadCheckpoint(
      prefix: String,
      epoch: Int,
      loadOptimizerStates: Boolean = false,
      dataNames: collection.IndexedSeq[String] = IndexedSeq("data"),
      labelNames: collection.IndexedSeq[String] = IndexedSeq("softmax_label"),
      contexts: Array[Context] = Context.cpu(),
      workLoadList: Option[collection.IndexedSeq[Float]] = None,
      fixedParamNames: Option[Set[String]] = None
  ): Module = {
    val savedStates =
      Some(Model.statesFile(prefix, epoch))
        .filter(_ => loadOptimizerStates)
        .map(file => (file, StateFiles.bytesOf(file)))
    ResourceScope.using() {
      val (symbol, argParams, auxParams) = Model.loadCheckpoint(prefix, epoch)
      val module = new Module(symbol, dataNames, labelNames, contexts, workLoadList, fixedParamNames)
      module.share(argParams, auxParams)
      module.savedStates = savedStates
      module
    }
  }

  /** Builds a module from Java, with the constructor's defaults. */
  class Builder(modelDef: Symbol) {
    private var contexts = Array(Context.cpu())
    private var dataNames = Vector("data")
    private var labelNames = Vector("softmax_label")
    private var workLoadList: Option[Vector[Float]] = None
    private var fixedParamNames: Option[Set[String]] = None

    @varargs def setContext(ctx: Context*): Builder = { contexts = ctx.toArray; this }

    @varargs def setDataNames(name: String*): Builder = { dataNames = name.toVector; this }

    @varargs def setLabelNames(name: String*): Builder = { labelNames = Option(name).toVector.flatten; this }

    @varargs def setWorkLoadList(workloads: Float*): Builder = {
      workLoadList = Some(workloads.toVector); this
    }

    @varargs def setFixedParamNames(name: String*): Builder = { fixedParamNames = Some(name.toSet); this }

    def build(): Module = new Module(modelDef, dataNames, labelNames, contexts, workLoadList, fixedParamNames)
  }

  private final case class Mode(forTraining: Boolean, inputsNeedGrad: Boolean, gradReq: String)

  /**
   * @param labelArguments for each of `labels`, the argument that it feeds
   * @param neededLabels the arguments without which the gradients would be wrong
   */
  private final case class Binding(
      group: ExecutorGroup,
      data: IndexedSeq[DataDesc],
      labels: Option[IndexedSeq[DataDesc]],
      labelArguments: IndexedSeq[Option[String]],
      neededLabels: Set[String],
      mode: Mode
  )

  private def devices(
      contexts: Array[Context],
      loads: Option[collection.IndexedSeq[Float]]
  ): Vector[(Context, Float)] = {
    require(contexts.nonEmpty, "a module needs at least one context")
    val shares = loads.flatMap(Option(_)).fold(contexts.toVector.map(_ => 1f))(_.toVector)
    require(
      shares.length == contexts.length && shares.forall(_ >= 0) && shares.sum > 0,
      s"workLoadList needs a share for each of ${contexts.length} contexts, but is (${shares.mkString(", ")})"
    )
    contexts.toVector.zip(shares)
  }

  private[module] def describe(names: IndexedSeq[String], arrays: IndexedSeq[NDArray]): IndexedSeq[DataDesc] =
    reshaped(names.map(DataDesc(_, Shape())), arrays).zip(arrays).map { case (desc, array) =>
      desc.copy(dtype = array.dtype)
    }

  private def reshaped(like: IndexedSeq[DataDesc], arrays: IndexedSeq[NDArray]): IndexedSeq[DataDesc] = {
    require(
      arrays.length == like.length,
      s"the batch has ${arrays.length} arrays for the inputs ${like.map(_.name).mkString(", ")}"
    )
    like.zip(arrays).map { case (desc, array) => desc.copy(shape = array.shape) }
  }
}
