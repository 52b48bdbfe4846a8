package org.apache.mxnet

import org.apache.mxnet.internal.closingOnFailure
import org.apache.mxnet.internal.memory.{Ledger, NativeResourceRef}
import org.apache.mxnet.internal.training.Epochs
import org.apache.mxnet.module.{BaseModule, BucketingModule, Module}
import org.apache.mxnet.optimizer.SGD
import org.slf4j.{Logger, LoggerFactory}

/** Makes the graph for a batch's `bucketKey`, or for a [[DataIter]]'s `defaultBucketKey`. */
trait SymbolGenerator {
  def generate(key: AnyRef): Symbol
}

/**
 * The oldest model class: a graph and its parameters, which is trained and predicts over a [[DataIter]]. It shares the
 * memory of the parameters that it is given until `fit`, which trains copies. It belongs to no [[ResourceScope]], and
 * is freed by `dispose`. One thread at a time may use it.
 *
 * `batchSize` has no effect: the iterators state it.
 */
class FeedForward private (
    source: Either[SymbolGenerator, Symbol],
    ctx: Array[Context],
    private val numEpoch: Int,
    val epochSize: Int,
    val beginEpoch: Int,
    argParams: Map[String, NDArray],
    auxParams: Map[String, NDArray],
    allowExtraParams: Boolean,
    optimizer: Optimizer,
    initializer: Initializer
) extends NativeResource {

  def this(
      symbol: Symbol,
      ctx: Array[Context] = Array(Context.cpu()),
      numEpoch: Int = -1,
      epochSize: Int = -1,
      optimizer: Optimizer = new SGD(),
      initializer: Initializer = new Uniform(0.01f),
      batchSize: Int = 128,
      argParams: Map[String, NDArray] = null,
      auxParams: Map[String, NDArray] = null,
      allowExtraParams: Boolean = false,
      beginEpoch: Int = 0
  ) = this(
    Right(symbol),
    ctx,
    numEpoch,
    epochSize,
    beginEpoch,
    argParams,
    auxParams,
    allowExtraParams,
    optimizer,
    initializer
  )

  /** The graph is made by the first `fit` or `predict`. */
  def this(
      symbol: SymbolGenerator,
      ctx: Array[Context],
      numEpoch: Int,
      epochSize: Int,
      optimizer: Optimizer,
      initializer: Initializer,
      batchSize: Int,
      argParams: Map[String, NDArray],
      auxParams: Map[String, NDArray],
      allowExtraParams: Boolean,
      beginEpoch: Int
  ) = this(
    Left(symbol),
    ctx,
    numEpoch,
    epochSize,
    beginEpoch,
    argParams,
    auxParams,
    allowExtraParams,
    optimizer,
    initializer
  )

  val logger: Logger = LoggerFactory.getLogger(classOf[FeedForward])

  /** The executor of the last `predict`, or null. */
  var predExec: Executor = _

  private var graph = source.map(symbol => ResourceScope.detached(symbol.clone()))
  private var weights = Executor.shared(argParams)
  private var states = Executor.shared(auxParams)
  private var module: Option[Module] = None
  private var monitor: Option[Monitor] = None
  private var isTrained = false

  private[mxnet] val ref: NativeResourceRef = Ledger.register(this, 0L, "FeedForward", scoped = false)

  if (graph.isRight) checkArguments()

  def getArgParams: Map[String, NDArray] = if (argParams == null && !isTrained) null else weights

  def getAuxParams: Map[String, NDArray] = if (auxParams == null && !isTrained) null else states

  /** Checks that no two arguments share a name and, with `allowExtraParams`, drops parameters the graph lacks. */
  def checkArguments(): Unit = {
    val arguments = symbol.listArguments()
    Executor.requireDistinct(arguments)
    def within(names: Set[String], arrays: Map[String, NDArray]): Map[String, NDArray] = {
      val (kept, extra) = arrays.partition { case (name, _) => names(name) }
      extra.values.foreach(_.dispose())
      kept
    }
    if (allowExtraParams) {
      weights = within(arguments.toSet, weights)
      states = within(symbol.listAuxiliaryStates().toSet, states)
    }
  }

  /** Each output over the first `numBatch` batches, or over all if it is -1, joined along its first axis. */
  def predict(data: DataIter, numBatch: Int = -1): Array[NDArray] = ResourceScope.using() {
    data.reset()
    val running = boundTo(data)
    val batches = Vector.newBuilder[IndexedSeq[NDArray]]
    var count = 0
    while (count != numBatch && data.hasNext) {
      batches += Epochs.withNext(data)(running.predict(_))
      count += 1
    }
    predExec = running.executor
    BaseModule.joined(batches.result()).toArray
  }

  /** Has `fit` log what the monitor collects. */
  def setMonitor(m: Monitor): Unit = monitor = Option(m)

  def unsetMonitor(): Unit = monitor = None

  /**
   * Trains from `beginEpoch` up to, but without, `numEpoch`. The initializer fills the parameters that the model lacks.
   * `evalData`, the callbacks and `workLoadList` may be null.
   *
   * @param kv holds the weights and the optimizer's states from now on, in place of what it held; it may be null
   */
  def fit(
      trainData: DataIter,
      evalData: DataIter,
      evalMetric: EvalMetric,
      kv: KVStore,
      epochEndCallback: EpochEndCallback,
      batchEndCallback: BatchEndCallback,
      logger: Logger,
      workLoadList: collection.Seq[Float]
  ): Unit = {
    require(numEpoch >= 0, "fit needs numEpoch, which is not set")
    require(evalMetric != null, "evalMetric is null")
    val learner = learnerFor(trainData, Option(workLoadList).map(_.toVector))
    try {
      prepareToTrain(learner, trainData, Option(kv))
      val log = Option(logger).getOrElse(this.logger)
      trainData.reset()
      for (epoch <- beginEpoch until numEpoch) {
        Epochs.logged(log, epoch, evalMetric) {
          var number = 0
          def goesOn = if (epochSize < 0) trainData.hasNext else number < epochSize
          if (!trainData.hasNext) trainData.reset()
          while (goesOn) {
            if (!trainData.hasNext) trainData.reset()
            Epochs.trainOnNext(learner, trainData, evalMetric, monitor)
            number += 1
            Option(batchEndCallback).foreach(_.invoke(epoch, number, evalMetric))
          }
        }
        if (evalData != null) {
          evalData.reset()
          Epochs.evaluate(learner, evalData, evalMetric)(_ => ())
          Epochs.logMetric(log, epoch, "Validation", evalMetric)
        }
        Option(epochEndCallback).foreach(_.invoke(epoch, symbol, weights, states))
      }
      trainData.reset()
    } finally learner.close()
  }

  /** @param kvStoreType any name of a local [[KVStore]]; all train alike */
  def fit(
      trainData: DataIter,
      evalData: DataIter,
      evalMetric: EvalMetric,
      kvStoreType: String,
      epochEndCallback: EpochEndCallback,
      batchEndCallback: BatchEndCallback,
      logger: Logger,
      workLoadList: collection.Seq[Float]
  ): Unit = {
    KVStore.requireLocal(kvStoreType)
    fit(
      trainData,
      evalData,
      evalMetric,
      null: KVStore,
      epochEndCallback,
      batchEndCallback,
      logger,
      workLoadList
    )
  }

  def fit(
      trainData: DataIter,
      evalData: DataIter,
      evalMetric: EvalMetric,
      kvStoreType: String,
      epochEndCallback: EpochEndCallback,
      batchEndCallback: BatchEndCallback
  ): Unit =
    fit(trainData, evalData, evalMetric, kvStoreType, epochEndCallback, batchEndCallback, logger, null)

  def fit(trainData: DataIter, evalData: DataIter, evalMetric: EvalMetric, kvStoreType: String): Unit =
    fit(trainData, evalData, evalMetric, kvStoreType, null, null)

  def fit(trainData: DataIter, evalData: DataIter, evalMetric: EvalMetric): Unit =
    fit(trainData, evalData, evalMetric, "local")

  def fit(trainData: DataIter, evalData: DataIter): Unit =
    fit(trainData, evalData, new Accuracy)

  def fit(
      trainData: DataIter,
      evalData: DataIter,
      evalMetric: EvalMetric,
      kvStore: KVStore,
      epochEndCallback: EpochEndCallback,
      batchEndCallback: BatchEndCallback
  ): Unit =
    fit(trainData, evalData, evalMetric, kvStore, epochEndCallback, batchEndCallback, logger, null)

  def fit(trainData: DataIter, evalData: DataIter, evalMetric: EvalMetric, kvStore: KVStore): Unit =
    fit(trainData, evalData, evalMetric, kvStore, null, null)

  def fit(trainData: DataIter, evalData: DataIter, kvStore: KVStore): Unit =
    fit(trainData, evalData, new Accuracy, kvStore)

  /** Writes a checkpoint. */
  def save(prefix: String, epoch: Int = this.numEpoch): Unit = {
    require(epoch >= 0, s"the epoch must not be negative, but is $epoch")
    Model.saveCheckpoint(prefix, epoch, symbol, weights, states)
  }

  /** The graph and parameters, for `FeedForward.deserialize`. */
  def serialize(): Array[Byte] = Model.serialize(symbol, weights, states)

  private[mxnet] override def afterRelease(): Unit = {
    module.foreach(_.close())
    (weights.values ++ states.values).foreach(_.dispose())
    graph.foreach(_.dispose())
  }

  private def symbol: Symbol =
    graph.getOrElse(
      throw new IllegalStateException("the generator has made no graph yet: call fit or predict first")
    )

  private def requireGraph(data: DataIter): Unit = {
    if (isDisposed) throw new IllegalStateException("this FeedForward has been disposed")
    for (generator <- graph.swap) {
      val generated = generator.generate(data.defaultBucketKey)
      graph = Right(ResourceScope.detached(generated.clone()))
      checkArguments()
    }
  }

  private def boundTo(data: DataIter): Module = {
    requireGraph(data)
    val inputs = data.provideDataDesc
    module.filter(_.dataShapes == inputs).getOrElse {
      val fresh = new Module(symbol, inputs.map(_.name), labelNames(data), ctx.take(1))
      closingOnFailure(fresh) { _ =>
        fresh.share(weights, states)
        fresh.bind(inputs, forTraining = false)
      }
      module.foreach(_.close())
      module = Some(fresh)
      fresh
    }
  }

  private def labelNames(data: DataIter): Vector[String] =
    Option(data.provideLabelDesc).toVector.flatten.map(_.name)

  private def learnerFor(data: DataIter, loads: Option[Vector[Float]]): BucketingModule = {
    requireGraph(data)
    def graphOf(key: AnyRef): Symbol =
      if (key == data.defaultBucketKey) symbol else source.fold(_.generate(key), _ => symbol)
    new BucketingModule(
      key => (graphOf(key), data.provideDataDesc.map(_.name), labelNames(data)),
      data.defaultBucketKey,
      ctx,
      loads
    )
  }

  private def prepareToTrain(learner: BucketingModule, data: DataIter, store: Option[KVStore]): Unit = {
    learner.bind(data.provideDataDesc, Option(data.provideLabelDesc))
    learner.initParams(initializer, weights, states, allowMissing = true)
    monitor.foreach(learner.installMonitor)

    val (newWeights, newStates) = learner.getParams
    module.foreach(_.close())
    module = None
    (weights.values ++ states.values).foreach(_.dispose())
    weights = Executor.shared(newWeights)
    states = Executor.shared(newStates)
    isTrained = true

    val (main, rule) = (learner.defaultModule, Option(optimizer).getOrElse(new SGD))
    main.introduce(rule)
    rule.setArgNames(main.weightNames)
    store match {
      case Some(kv) =>
        main.trainWith(kv.serve(main.weightNames.map(name => (name, weights(name))), rule), isOwn = false)
      case None => main.trainWith(Optimizer.getUpdater(rule), isOwn = true)
    }
  }
}

object FeedForward {

  /** Reads a checkpoint. */
  def load(
      prefix: String,
      epoch: Int,
      ctx: Array[Context] = Array(Context.cpu()),
      numEpoch: Int = -1,
      epochSize: Int = -1,
      optimizer: Optimizer = new SGD(),
      initializer: Initializer = new Uniform(0.01f),
      batchSize: Int = 128,
      allowExtraParams: Boolean = false
  ): FeedForward =
    restored(
      Model.loadCheckpoint(prefix, epoch),
      epoch,
      ctx,
      numEpoch,
      epochSize,
      allowExtraParams,
      optimizer,
      initializer
    )

  /** Reads what `serialize` wrote under the same version of Scala. */
  def deserialize(
      bytes: Array[Byte],
      epoch: Int = 0,
      ctx: Array[Context] = Array(Context.cpu()),
      numEpoch: Int = -1,
      epochSize: Int = -1,
      optimizer: Optimizer = new SGD(),
      initializer: Initializer = new Uniform(0.01f),
      batchSize: Int = 128,
      allowExtraParams: Boolean = false
  ): FeedForward = restored(
    Model.deserialize(bytes),
    epoch,
    ctx,
    numEpoch,
    epochSize,
    allowExtraParams,
    optimizer,
    initializer
  )

  def newBuilder(modelDef: Symbol): Builder = new Builder(Right(modelDef))

  def newBuilder(symGen: SymbolGenerator): Builder = new Builder(Left(symGen))

  /** Collects the arguments of the constructor and of `fit`. `setup` makes the model, and `build` also trains it. */
  class Builder private[FeedForward] (source: Either[SymbolGenerator, Symbol]) {
    private var ctx = Array(Context.cpu())
    private var numEpoch = -1
    private var epochSize = -1
    private var beginEpoch = 0
    private var argParams: Map[String, NDArray] = _
    private var auxParams: Map[String, NDArray] = _
    private var allowExtraParams = false
    private var optimizer: Optimizer = new SGD
    private var initializer: Initializer = new Uniform(0.01f)
    private var trainData: DataIter = _
    private var evalData: DataIter = _
    private var evalMetric: EvalMetric = new Accuracy
    private var store: Either[String, KVStore] = Left("local")
    private var epochEndCallback: EpochEndCallback = _
    private var batchEndCallback: BatchEndCallback = _
    private var logger: Logger = _
    private var workLoadList: collection.Seq[Float] = _

    def setContext(ctx: Array[Context]): Builder = { this.ctx = ctx; this }

    def setNumEpoch(numEpoch: Int): Builder = { this.numEpoch = numEpoch; this }

    def setEpochSize(epochSize: Int): Builder = { this.epochSize = epochSize; this }

    def setBeginEpoch(beginEpoch: Int): Builder = { this.beginEpoch = beginEpoch; this }

    def setArgParams(argParams: Map[String, NDArray]): Builder = { this.argParams = argParams; this }

    def setAuxParams(auxParams: Map[String, NDArray]): Builder = { this.auxParams = auxParams; this }

    def setAllowExtraParams(allowExtraParams: Boolean): Builder = {
      this.allowExtraParams = allowExtraParams; this
    }

    def setInitializer(initializer: Initializer): Builder = { this.initializer = initializer; this }

    def setOptimizer(opt: Optimizer): Builder = { optimizer = opt; this }

    /** Has no effect: the iterators state the batch size. */
    def setBatchSize(batchSize: Int): Builder = this

    def setTrainData(trainData: DataIter): Builder = { this.trainData = trainData; this }

    def setEvalData(evalData: DataIter): Builder = { this.evalData = evalData; this }

    def setEvalMetric(metric: EvalMetric): Builder = { evalMetric = metric; this }

    def setKVStore(kv: KVStore): Builder = { store = Right(kv); this }

    def setKVStore(kv: String): Builder = { store = Left(kv); this }

    def setEpochEndCallback(epochEndCallback: EpochEndCallback): Builder = {
      this.epochEndCallback = epochEndCallback; this
    }

    def setBatchEndCallback(batchEndCallback: BatchEndCallback): Builder = {
      this.batchEndCallback = batchEndCallback; this
    }

    def setLogger(logger: Logger): Builder = { this.logger = logger; this }

    def setWorkLoadList(workLoadList: collection.Seq[Float]): Builder = {
      this.workLoadList = workLoadList; this
    }

    def setup(): FeedForward =
      new FeedForward(
        source,
        ctx,
        numEpoch,
        epochSize,
        beginEpoch,
        argParams,
        auxParams,
        allowExtraParams,
        optimizer,
        initializer
      )

    def build(): FeedForward = {
      require(trainData != null, "build trains the model: call setTrainData first, or setup instead")
      store.swap.foreach(KVStore.requireLocal)
      closingOnFailure(setup()) { model =>
        model.fit(
          trainData,
          evalData,
          evalMetric,
          store.getOrElse[KVStore](null),
          epochEndCallback,
          batchEndCallback,
          logger,
          workLoadList
        )
        model
      }
    }
  }

  private def restored(
      read: => (Symbol, Map[String, NDArray], Map[String, NDArray]),
      epoch: Int,
      ctx: Array[Context],
      numEpoch: Int,
      epochSize: Int,
      allowExtraParams: Boolean,
      optimizer: Optimizer,
      initializer: Initializer
  ): FeedForward = ResourceScope.using() {
    val (symbol, argParams, auxParams) = read
    new FeedForward(
      Right(symbol),
      ctx,
      numEpoch,
      epochSize,
      epoch,
      argParams,
      auxParams,
      allowExtraParams,
      optimizer,
      initializer
    )
  }
}
