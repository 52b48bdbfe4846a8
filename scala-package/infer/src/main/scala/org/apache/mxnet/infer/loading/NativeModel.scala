package org.apache.mxnet.infer.loading

import org.apache.mxnet._
import org.apache.mxnet.infer.{withTemporaries, ModelOptions, ModelSource}
import org.apache.mxnet.internal.closingOnFailure
import org.apache.mxnet.internal.jni.{ModelNatives, Native}
import org.apache.mxnet.internal.memory.{Ledger, NativeResourceRef}

/**
 * A graph with frozen weights: immutable, shared by threads, and owned by no scope.
 *
 * @param inputs  in the order in which they are fed, with the shapes that the model's file declares
 * @param context where it runs
 */
private[mxnet] final class NativeModel private (
    newHandle: Long,
    val name: String,
    val inputs: Vector[DataDesc],
    val outputs: Vector[DataDesc],
    val metadata: Map[String, String],
    val context: Context
) extends NativeResource {
  private[mxnet] val ref: NativeResourceRef = Ledger.register(this, newHandle, s"Model $name", scoped = false)

  def outputNames: Vector[String] = outputs.map(_.name)

  def threads: Int = Native.call(ModelNatives.threads(handle))

  /** Throws an `MXNetError` if the graph or a weight does not fit these input shapes. */
  def outputShapes(inputs: Seq[Shape]): Vector[Shape] =
    Native.call(ModelNatives.outputShapes(handle, extents(inputs))).iterator.map(Shape.fromLongs).toVector

  /** The native memory that one call takes while it runs, its float32 inputs included. */
  def callBytes(inputs: Seq[Shape]): Long =
    Native.call(ModelNatives.arenaBytes(handle, extents(inputs))) + inputs.map(4 * _.toLongs.product).sum

  /** The engine's answers to a `question` about the graph: see `GraphEvidence`. */
  def evidence(question: String, inputs: Seq[Shape]): Map[String, String] =
    Native
      .call(ModelNatives.evidence(handle, question, extents(inputs)))
      .grouped(2)
      .map(p => p(0) -> p(1))
      .toMap

  /** The outputs are put on `place`, wherever the model runs, and join the caller's scope. */
  def run(inputs: Seq[NDArray], place: Context = Context.cpu()): IndexedSeq[NDArray] =
    NDArray.wrapAll(runToHandles(inputs, place), place)

  /** The caller must wrap the outputs, which it may do on another thread. */
  def runToHandles(inputs: Seq[NDArray], place: Context): Array[Long] =
    Native.call(ModelNatives.run(handle, NativeResource.handles(inputs), place.gpuIndex))

  /** Runs once, and gives each step's name, operator and time as JSON. */
  def profile(inputs: Seq[NDArray]): String =
    Native.call(ModelNatives.profile(handle, NativeResource.handles(inputs)))

  /** The name, the operator and the shapes of each step of a call. */
  def plan(inputs: Seq[Shape]): Vector[Vector[String]] =
    Native.call(ModelNatives.plan(handle, extents(inputs))).toVector.grouped(3).toVector

  private def extents(shapes: Seq[Shape]) = shapes.map(_.toLongs).toArray
}

private[mxnet] object NativeModel {

  private val OnHost = " on the CPU"

  /** The steps of a GPU's plan that are left to the host, each as its node and operator. */
  def hostSteps(plan: Seq[Vector[String]]): Seq[String] =
    plan.filter(_(1).endsWith(OnHost)).map(step => s"${step(0)} (${step(1).stripSuffix(OnHost)})")

  /** What `plan` gives on a GPU, less the recipes that only trials on a device can choose. It needs no driver. */
  def planForAnyGpu(
      source: ModelSource,
      options: ModelOptions,
      inputs: Seq[DataDesc]
  ): Vector[Vector[String]] =
    withTemporaries {
      val file = source.fetched.read(options.values.epoch)
      val steps = Native.call {
        ModelNatives.planForAnyGpu(
          file.handle,
          inputs.map(_.name).toArray,
          inputs.map(_.dtype.id).toArray,
          inputs.map(_.shape.toLongs).toArray,
          NumpyScope.isNumpyShape,
          options.values.precision.orNull
        )
      }
      steps.toVector.grouped(3).toVector
    }

  /**
   * Opens a model and lets `finish` check and wrap it. If either fails, nothing stays allocated.
   *
   * @param outputs picks layers in place of the model's own outputs
   * @param inputs picks the inputs' names and types
   */
  def open[A](
      source: ModelSource,
      options: ModelOptions,
      outputs: ModelFile => Option[Seq[String]] = _ => None
  )(
      inputs: ModelFile => Seq[(String, DType.DType)]
  )(finish: (NativeModel, ModelFile) => A): A = {
    require(source != null, "the model's source is null")
    require(options != null, "the options are null")
    require(
      options.values.gpu.isDefined || options.values.precision.forall(Set("float32", "bfloat16")),
      s"withPrecision (--precision) ${options.values.precision.mkString} cannot apply without a GPU: " +
        "the CPU multiplies in float32 or bfloat16"
    )
    val files = source.fetched
    withTemporaries {
      val file = files.read(options.values.epoch)
      val (names, types) = inputs(file).unzip
      val (declaredInputs, declaredOutputs, chosen) = (file.inputs, file.outputs, outputs(file))
      def described(declared: Vector[DataDesc])(name: String) =
        declared.find(_.name == name).getOrElse(DataDesc(name, Shape(), DType.Unknown))
      val results = chosen.fold(declaredOutputs)(_.toVector.map(described(declaredOutputs)))
      val (metadata, context) = (file.metadata, options.values.gpu.fold(Context.cpu())(Context.gpu(_)))
      val newHandle = Native.call {
        ModelNatives.open(
          file.handle,
          source.toString,
          chosen.map(_.toArray).orNull,
          names.toArray,
          types.map(_.id).toArray,
          options.values.threads.getOrElse(0),
          NumpyScope.isNumpyShape,
          context.gpuIndex,
          options.values.precision.orNull
        )
      }
      val fed = names.toVector.map(described(declaredInputs))
      closingOnFailure(new NativeModel(newHandle, source.toString, fed, results, metadata, context))(
        finish(_, file)
      )
    }
  }
}
