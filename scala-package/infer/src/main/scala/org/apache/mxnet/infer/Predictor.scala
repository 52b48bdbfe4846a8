package org.apache.mxnet.infer

import java.nio.ByteBuffer

import scala.collection.immutable.ListMap

import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet._
import org.apache.mxnet.infer.calls.{Deadline, ModelCalls}
import org.apache.mxnet.infer.loading.{ModelFile, NativeModel}

/** What the classifiers and detectors need of a predictor. */
private[infer] trait PredictBase {
  def predict[T](input: scala.collection.IndexedSeq[Array[T]]): IndexedSeq[Array[T]]

  def predictWithNDArray(input: scala.collection.IndexedSeq[NDArray]): IndexedSeq[NDArray]

  def outputShapes: IndexedSeq[(String, Shape)]
}

/**
 * Runs a model on tensors.
 *
 * One predictor serves any number of threads at once, at any batch size. It belongs to no `ResourceScope`:
 * close it when done, or else it is freed after it becomes unreachable.
 */
class Predictor private (
    opened: Predictor.Opened,
    protected val contexts: Array[Context],
    protected val epoch: Option[Int]
) extends PredictBase
    with AutoCloseable {

  /**
   * Opens `PREFIX-symbol.json` and `PREFIX-0000.params`.
   *
   * @param inputDescriptors the inputs, each with a layout that has the batch axis `N` in the same place.
   *                         Label inputs such as `softmax_label` can be left out.
   * @param contexts         the first of these runs the whole batch, and holds the results
   * @param epoch            the number in the name of the params file
   */
  def this(
      modelPathPrefix: String,
      inputDescriptors: scala.collection.IndexedSeq[DataDesc],
      contexts: Array[Context] = Context.cpu(),
      epoch: Option[Int] = Some(0)
  ) = this(Predictor.openPrefix(modelPathPrefix, inputDescriptors, contexts, epoch), contexts, epoch)

  protected val inputDescriptors: scala.collection.IndexedSeq[DataDesc] = opened.inputs
  protected[infer] val batchIndex: Int = opened.inputs.headOption.fold(0)(Predictor.batchAxis)
  protected[infer] val batchSize: Int =
    opened.inputs.headOption.flatMap(_.shape.toVector.lift(batchIndex)).getOrElse(1)

  private[mxnet] def model: NativeModel = opened.model

  private def calls: ModelCalls = opened.calls

  /** The inputs, in the order that `predictWithNDArray` takes. An extent that the model leaves free is -1. */
  def inputs: IndexedSeq[DataDesc] = opened.inputs

  /** The outputs, as far as they are known before a call. A shape of which nothing is known is `Shape()`. */
  def outputs: IndexedSeq[DataDesc] =
    model.outputs.zip(opened.outputShapes).map { case (desc, shape) => desc.copy(shape = shape) }

  /** The same as `inputs`, for Java. */
  def getInputs: java.util.List[DataDesc] = inputs.asJava

  /** The same as `outputs`, for Java. */
  def getOutputs: java.util.List[DataDesc] = outputs.asJava

  /**
   * Runs the model on an array for each of its `inputs`, by name. They are left alive, and converted if a dtype is
   * not the model's.
   *
   * @return a new array for each of its `outputs`, in their order. They belong to the caller's `ResourceScope`
   */
  def run(inputs: Map[String, NDArray]): Map[String, NDArray] =
    byName(predictWithNDArray(inOrder(inputs)))

  /** The same for Java's maps. */
  def run(inputs: java.util.Map[String, NDArray]): java.util.Map[String, NDArray] =
    run(inputs.asScala.toMap).asJava

  /** The same with a timeout. */
  def run(inputs: Map[String, NDArray], options: CallOptions): Map[String, NDArray] = {
    val arrays = inOrder(inputs)
    byName(runOnto(arrays, placeFor(arrays), deadlineOf(options)))
  }

  /** The same for Java's maps. */
  def run(inputs: java.util.Map[String, NDArray], options: CallOptions): java.util.Map[String, NDArray] =
    run(inputs.asScala.toMap, options).asJava

  /**
   * Runs the model from the caller's buffers into others, and leaves nothing to free. Direct buffers bypass the heap.
   *
   * @param outputs a little-endian buffer for each output that is wanted. It is written from its position on, which
   *                does not move. If one is too small, none is written
   * @return the dtype, the shape and the written bytes of each wanted output
   */
  def runInto(
      inputs: java.util.Map[String, TensorBuffer],
      outputs: java.util.Map[String, ByteBuffer],
      options: CallOptions
  ): java.util.Map[String, TensorBuffer] = {
    val (deadline, targets) = (deadlineOf(options), outputs.asScala.toMap)
    val sources = described(inOrder(inputs.asScala.toMap)).map(_._1)
    for (name <- targets.keys)
      require(
        model.outputNames.contains(name),
        s"there is no output $name, only ${model.outputNames.mkString(", ")}"
      )
    calls.monitor.counted(calls.limited(deadline)(withTemporaries {
      val results = model.outputNames.zip(model.run(checked(sources.map(_.toArray))))
      val wanted = results.collect {
        case (name, array) if targets.contains(name) => (name, array, targets(name))
      }
      ListMap(TensorBuffer.filled(wanted): _*).asJava
    }))
  }

  /**
   * Runs zeros in the shapes of `inputs`, with 1 for a free extent, so that the first call need not plan or load code.
   * It does not count in `metrics`. For other shapes, open the model with descriptors.
   */
  def warmUp(): Unit = calls.limited(None)(withTemporaries {
    val shapes = opened.inputs.map(desc => Shape(desc.shape.toVector.map(n => if (n < 0) 1 else n): _*))
    model.run(shapes.map(NDArray.zeros(_, Context.cpu()))): Unit
  })

  /** A live view of this model's calls, the same as JMX shows. */
  def metrics: ModelMXBean = calls.monitor

  /** The native memory that one call takes, for the descriptors' shapes. */
  private[mxnet] def callBytes: Long = model.callBytes(opened.inputs.map(_.shape))

  /** The name and shape of each output, for the descriptors' shapes. One that depends on data is `Shape()`. */
  def outputShapes: IndexedSeq[(String, Shape)] = model.outputNames.zip(opened.outputShapes)

  /**
   * Runs one sample, whatever the descriptors' batch size.
   *
   * @param input a flat `Array[Float]` or `Array[Double]` for each input
   * @return a flat array for each output
   */
  def predict[T](input: scala.collection.IndexedSeq[Array[T]]): IndexedSeq[Array[T]] = withTemporaries {
    val outputs = predictToHost(described(input).map { case (values, desc) => sample(values, desc) })
    val wantsDoubles = (input.head: AnyRef).isInstanceOf[Array[Double]]
    outputs.map(output =>
      (if (wantsDoubles) output.toFloat64Array else output.toArray).asInstanceOf[Array[T]]
    )
  }

  /**
   * Runs a batch of any size. The inputs may lie on any device. They are left alive, and converted if a dtype is
   * not the descriptor's.
   *
   * @return a new array for each output, which belongs to the caller's `ResourceScope`. If the model runs on a GPU
   *         and an input lies there, so do the outputs, and nothing of them passes through the host
   */
  def predictWithNDArray(inputBatch: scala.collection.IndexedSeq[NDArray]): IndexedSeq[NDArray] =
    runOnto(inputBatch, placeFor(inputBatch), None)

  /** Frees the model once the calls under way have ended. Later calls throw `IllegalStateException`. */
  def close(): Unit = calls.close()

  /** For results that are about to be read, which a GPU need not keep. */
  private[infer] def predictToHost(inputBatch: scala.collection.IndexedSeq[NDArray]): IndexedSeq[NDArray] =
    runOnto(inputBatch, Context.cpu(), None)

  private def placeFor(inputBatch: scala.collection.IndexedSeq[NDArray]): Context = {
    val gpu = model.context.gpuIndex
    val staysOnGpu = gpu >= 0 && inputBatch.exists(input => input != null && input.context.gpuIndex == gpu)
    if (staysOnGpu) model.context else Context.resolve(contexts.head)
  }

  private def runOnto(
      inputBatch: scala.collection.IndexedSeq[NDArray],
      place: Context,
      deadline: Option[Deadline]
  ) = {
    val arrays = checked(inputBatch)
    NDArray.wrapAll(calls.monitor.counted(calls.limited(deadline)(model.runToHandles(arrays, place))), place)
  }

  private def checked(inputBatch: scala.collection.IndexedSeq[NDArray]): Vector[NDArray] = {
    val inputs = described(inputBatch)
    if (opened.checksShapes && !java.lang.Boolean.getBoolean(Predictor.DisableShapeCheck))
      inputs.foreach { case (array, desc) => requireSampleShape(array.shape, desc) }
    inputs.map(_._1)
  }

  private def deadlineOf(options: CallOptions): Option[Deadline] = {
    val deadline = Deadline.of(options)
    options.requireOnlyTimeout(ModelOptions.Use.Predicting.user)
    deadline
  }

  private def inOrder[A](inputs: Map[String, A]): Vector[A] = {
    val names = opened.inputs.map(_.name)
    require(
      inputs.keySet == names.toSet,
      s"expected the inputs ${names.mkString(", ")}, but got ${inputs.keys.mkString(", ")}"
    )
    names.map(inputs)
  }

  private def byName(outputs: IndexedSeq[NDArray]): Map[String, NDArray] = ListMap(
    model.outputNames.zip(outputs): _*
  )

  private def described[A](inputs: scala.collection.IndexedSeq[A]): Vector[(A, DataDesc)] = {
    def names = opened.inputs.map(_.name).mkString(", ")
    require(inputs.size == opened.inputs.size, s"expected the inputs $names, but got ${inputs.size} arrays")
    require(inputs.forall(_ != null), s"one of the inputs $names is null")
    inputs.toVector.zip(opened.inputs)
  }

  private def sample(values: AnyRef, desc: DataDesc): NDArray = {
    val extents = desc.shape.toVector.updated(Predictor.batchAxis(desc), 1)
    val shape = Shape(extents: _*)
    def requireLength(length: Int): Unit = require(
      length == extents.map(_.toLong).product,
      s"one sample of input ${desc.name} has shape $shape, but $length values were given"
    )
    values match {
      case floats: Array[Float] =>
        requireLength(floats.length)
        NDArray.array(floats, shape, Context.cpu())
      case doubles: Array[Double] =>
        requireLength(doubles.length)
        NDArray.array(doubles, shape, Context.cpu())
      case other =>
        throw new IllegalArgumentException(
          s"predict takes floats or doubles, not ${other.getClass.getSimpleName}"
        )
    }
  }

  private def requireSampleShape(shape: Shape, desc: DataDesc): Unit = require(
    shape.drop(batchIndex + 1) == desc.shape.drop(batchIndex + 1),
    s"input ${desc.name} has shape $shape, which differs from ${desc.shape} after the batch axis; " +
      s"to allow that, set -D${Predictor.DisableShapeCheck}=true or use Predictor.open"
  )
}

object Predictor {
  private val DisableShapeCheck = "mxnet.disableShapeCheck"

  /** Opens the model at a location that [[ModelSource.at]] takes, with the inputs that it declares. */
  def open(location: String): Predictor = open(location, new ModelOptions())

  /** The same with the epoch, threads and GPU of `options`. */
  def open(location: String, options: ModelOptions): Predictor = open(ModelSource.at(location), options)

  /** The same for a model from anywhere. */
  def open(source: ModelSource, options: ModelOptions): Predictor = {
    ModelOptions.requireApplicable(options, ModelOptions.Use.Predicting)
    NativeModel.open(source, options)(_.inputs.map(desc => desc.name -> desc.dtype)) { (model, _) =>
      withoutContexts(
        new Opened(model, model.inputs, model.outputs.map(_.shape), checksShapes = false, options),
        options
      )
    }
  }

  /**
   * Opens a model from anywhere, with the epoch, threads and GPU of `options`; an option for photos or scores is
   * refused. The descriptors need no layout, in which case the batch axis is the first. `predictWithNDArray` takes
   * any shapes that the graph allows, and gives its results on `cpu(0)` unless an input lies on the model's GPU.
   */
  def open(
      source: ModelSource,
      inputs: scala.collection.IndexedSeq[DataDesc],
      options: ModelOptions
  ): Predictor =
    withoutContexts(openDescribed(source, options, checksShapes = false)(_ => inputs.toVector), options)

  /** Opens a model with one float32 input, whatever its name. `inputShape` starts with the batch axis. */
  def open(source: ModelSource, inputShape: Shape, options: ModelOptions): Predictor = {
    val opened = openDescribed(source, options, checksShapes = false) { file =>
      Vector(DataDesc(file.dataInput, inputShape))
    }
    withoutContexts(opened, options)
  }

  private final class Opened(
      val model: NativeModel,
      val inputs: Vector[DataDesc],
      val outputShapes: Vector[Shape],
      val checksShapes: Boolean,
      options: ModelOptions
  ) {
    val calls: ModelCalls = new ModelCalls(model, ModelOptions.Use.Predicting.className, options)
  }

  private def withoutContexts(opened: Opened, options: ModelOptions) =
    new Predictor(opened, Array(Context.cpu()), Some(options.values.epoch))

  private def openDescribed(source: ModelSource, options: ModelOptions, checksShapes: Boolean)(
      describe: ModelFile => Vector[DataDesc]
  ): Opened = {
    ModelOptions.requireApplicable(options, ModelOptions.Use.Predicting)
    NativeModel.open(source, options) { file =>
      val inputs = describe(file)
      require(inputs.nonEmpty, "a predictor needs at least one input descriptor")
      for (desc <- inputs if checksShapes)
        require(desc.shape.length > 0, s"input ${desc.name} has no batch axis")
      inputs.map(desc => desc.name -> desc.dtype)
    } { (model, file) =>
      val inputs = describe(file)
      new Opened(model, inputs, model.outputShapes(inputs.map(_.shape)), checksShapes, options)
    }
  }

  private def openPrefix(
      prefix: String,
      inputs: scala.collection.IndexedSeq[DataDesc],
      contexts: Array[Context],
      epoch: Option[Int]
  ): Opened = {
    for (desc <- inputs) {
      require(desc.layout.contains('N'), s"the layout of $desc needs a batch axis N, as in NCHW")
      require(batchOf(desc) == batchOf(inputs.head), s"$desc and ${inputs.head} differ in their batch axis")
    }
    require(contexts != null && contexts.nonEmpty, "a predictor needs a context")
    val gpu = Some(Context.resolve(contexts.head).gpuIndex).filter(_ >= 0)
    val options = gpu.foldLeft(new ModelOptions().withEpoch(epoch.getOrElse(0)))(_.withGpu(_))
    openDescribed(ModelSource.prefix(prefix), options, checksShapes = true)(_ => inputs.toVector)
  }

  private def batchAxis(desc: DataDesc): Int = math.max(0, desc.layout.indexOf('N'))

  private def batchOf(desc: DataDesc) = (batchAxis(desc), desc.shape(batchAxis(desc)))
}
