package org.apache.mxnet

import org.apache.mxnet.internal.memory.{Ledger, NativeResourceRef}
import org.apache.mxnet.module.{BaseModule, Module}
import org.slf4j.{Logger, LoggerFactory}

/** Has no instances, since nothing trains. Pass null where a signature has one. */
sealed abstract class Optimizer extends java.io.Serializable

/** Makes a graph for a [[DataIter]]'s `defaultBucketKey`. */
trait SymbolGenerator {
  def generate(key: AnyRef): Symbol
}

/**
 * The oldest model class: a graph and its parameters, which predicts over a [[DataIter]]. It shares the parameters'
 * memory, belongs to no [[ResourceScope]], and is freed by `dispose`. One thread at a time may use it.
 *
 * `optimizer`, `initializer` and `batchSize` concern training, and have no effect.
 */
class FeedForward private (
    source: Either[SymbolGenerator, Symbol],
    ctx: Array[Context],
    private val numEpoch: Int,
    val epochSize: Int,
    val beginEpoch: Int,
    argParams: Map[String, NDArray],
    auxParams: Map[String, NDArray],
    allowExtraParams: Boolean
) extends NativeResource {

  def this(
      symbol: Symbol,
      ctx: Array[Context] = Array(Context.cpu()),
      numEpoch: Int = -1,
      epochSize: Int = -1,
      optimizer: Optimizer = null,
      initializer: Initializer = new Uniform(0.01f),
      batchSize: Int = 128,
      argParams: Map[String, NDArray] = null,
      auxParams: Map[String, NDArray] = null,
      allowExtraParams: Boolean = false,
      beginEpoch: Int = 0
  ) = this(Right(symbol), ctx, numEpoch, epochSize, beginEpoch, argParams, auxParams, allowExtraParams)

  /** The graph is made by the first `predict`. */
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
  ) = this(Left(symbol), ctx, numEpoch, epochSize, beginEpoch, argParams, auxParams, allowExtraParams)

  val logger: Logger = LoggerFactory.getLogger(classOf[FeedForward])

  /** The executor of the last `predict`, or null. */
  var predExec: Executor = _

  private var graph = source.map(symbol => ResourceScope.detached(symbol.clone()))
  private var weights = Executor.shared(argParams)
  private var states = Executor.shared(auxParams)
  private var module: Option[Module] = None

  private[mxnet] val ref: NativeResourceRef = Ledger.register(this, 0L, "FeedForward", scoped = false)

  if (graph.isRight) checkArguments()

  def getArgParams: Map[String, NDArray] = if (argParams == null) null else weights

  def getAuxParams: Map[String, NDArray] = if (auxParams == null) null else states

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
      batches += running.predict(data.next())
      count += 1
    }
    predExec = running.executor
    BaseModule.joined(batches.result()).toArray
  }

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
      throw new IllegalStateException("the generator has made no graph yet: call predict first")
    )

  private def boundTo(data: DataIter): Module = {
    if (isDisposed) throw new IllegalStateException("this FeedForward has been disposed")
    for (generator <- graph.swap) {
      val generated = generator.generate(data.defaultBucketKey)
      graph = Right(ResourceScope.detached(generated.clone()))
      checkArguments()
    }
    val inputs = data.provideDataDesc
    module.filter(_.dataShapes == inputs).getOrElse {
      val labels = Option(data.provideLabelDesc).toVector.flatten
      val fresh = new Module(symbol, inputs.map(_.name), labels.map(_.name), ctx)
      try {
        fresh.share(weights, states)
        fresh.bind(inputs, forTraining = false)
      } catch {
        case failure: RuntimeException =>
          fresh.close()
          throw failure
      }
      module.foreach(_.close())
      module = Some(fresh)
      fresh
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
      optimizer: Optimizer = null,
      initializer: Initializer = new Uniform(0.01f),
      batchSize: Int = 128,
      allowExtraParams: Boolean = false
  ): FeedForward =
    restored(Model.loadCheckpoint(prefix, epoch), epoch, ctx, numEpoch, epochSize, allowExtraParams)

  /** Reads what `serialize` wrote under the same version of Scala. */
  def deserialize(
      bytes: Array[Byte],
      epoch: Int = 0,
      ctx: Array[Context] = Array(Context.cpu()),
      numEpoch: Int = -1,
      epochSize: Int = -1,
      optimizer: Optimizer = null,
      initializer: Initializer = new Uniform(0.01f),
      batchSize: Int = 128,
      allowExtraParams: Boolean = false
  ): FeedForward = restored(Model.deserialize(bytes), epoch, ctx, numEpoch, epochSize, allowExtraParams)

  def newBuilder(modelDef: Symbol): Builder = new Builder(Right(modelDef))

  def newBuilder(symGen: SymbolGenerator): Builder = new Builder(Left(symGen))

  /** Collects the constructor's arguments; `setup` makes the model. */
  class Builder private[FeedForward] (source: Either[SymbolGenerator, Symbol]) {
    private var ctx = Array(Context.cpu())
    private var numEpoch = -1
    private var epochSize = -1
    private var beginEpoch = 0
    private var argParams: Map[String, NDArray] = _
    private var auxParams: Map[String, NDArray] = _
    private var allowExtraParams = false

    def setContext(ctx: Array[Context]): Builder = { this.ctx = ctx; this }

    def setNumEpoch(numEpoch: Int): Builder = { this.numEpoch = numEpoch; this }

    def setEpochSize(epochSize: Int): Builder = { this.epochSize = epochSize; this }

    def setBeginEpoch(beginEpoch: Int): Builder = { this.beginEpoch = beginEpoch; this }

    def setArgParams(argParams: Map[String, NDArray]): Builder = { this.argParams = argParams; this }

    def setAuxParams(auxParams: Map[String, NDArray]): Builder = { this.auxParams = auxParams; this }

    def setAllowExtraParams(allowExtraParams: Boolean): Builder = {
      this.allowExtraParams = allowExtraParams; this
    }

    /** Has no effect: only training initializes parameters. */
    def setInitializer(initializer: Initializer): Builder = this

    /** Has no effect: `predict` takes the batch size from its iterator. */
    def setBatchSize(batchSize: Int): Builder = this

    def setup(): FeedForward =
      new FeedForward(source, ctx, numEpoch, epochSize, beginEpoch, argParams, auxParams, allowExtraParams)

    /** Throws `UnsupportedOperationException`, since it would train the model. Use `setup`. */
    def build(): FeedForward = throw Executor.noTraining("build, unlike setup,")
  }

  private def restored(
      read: => (Symbol, Map[String, NDArray], Map[String, NDArray]),
      epoch: Int,
      ctx: Array[Context],
      numEpoch: Int,
      epochSize: Int,
      allowExtraParams: Boolean
  ): FeedForward = ResourceScope.using() {
    val (symbol, argParams, auxParams) = read
    new FeedForward(Right(symbol), ctx, numEpoch, epochSize, epoch, argParams, auxParams, allowExtraParams)
  }
}
