package org.apache.mxnet.infer.loading

import org.apache.mxnet._
import org.apache.mxnet.infer.{closingOnFailure, withTemporaries, ModelOptions, ModelSource}
import org.apache.mxnet.internal.jni.{ModelNatives, Native}
import org.apache.mxnet.internal.memory.{Ledger, NativeResourceRef}

/** A graph with frozen weights: immutable, shared by threads, and owned by no scope. */
private[mxnet] final class NativeModel private (
    newHandle: Long,
    val name: String,
    val outputNames: Vector[String]
) extends NativeResource {
  private[mxnet] val ref: NativeResourceRef = Ledger.register(this, newHandle, s"Model $name", scoped = false)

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

  /** The outputs are put on `context`, wherever the model runs, and join the caller's scope. */
  def run(inputs: Seq[NDArray], context: Context = Context.cpu()): IndexedSeq[NDArray] =
    NDArray.wrapAll(
      Native.call(ModelNatives.run(handle, NativeResource.handles(inputs), context.gpuIndex)),
      context
    )

  /** Runs once, and gives each step's name, operator and time as JSON. */
  def profile(inputs: Seq[NDArray]): String =
    Native.call(ModelNatives.profile(handle, NativeResource.handles(inputs)))

  private def extents(shapes: Seq[Shape]) = shapes.map(_.toLongs).toArray
}

private[mxnet] object NativeModel {

  /**
   * Opens a model and lets `finish` check and wrap it. If either fails, nothing stays allocated.
   *
   * @param inputs picks the inputs' names and types
   */
  def open[A](source: ModelSource, options: ModelOptions)(inputs: Checkpoint => Seq[(String, DType.DType)])(
      finish: (NativeModel, Checkpoint) => A
  ): A = {
    require(source != null, "the model's source is null")
    require(options != null, "the options are null")
    require(
      options.values.gpu.isDefined || options.values.precision.forall(_ == "float32"),
      "withPrecision (--precision) cannot apply without withGpu (--gpu): the CPU computes in float32"
    )
    val files = source.fetched
    withTemporaries {
      val checkpoint = Checkpoint(files.symbol, files.weights(options.values.epoch))
      val (names, types) = inputs(checkpoint).unzip
      val outputNames = checkpoint.symbol.listOutputs().toVector
      val newHandle = Native.call {
        ModelNatives.open(
          checkpoint.symbol.handle,
          checkpoint.weights.handle,
          source.toString,
          names.toArray,
          types.map(_.id).toArray,
          options.values.threads.getOrElse(0),
          NumpyScope.isNumpyShape,
          options.values.gpu.getOrElse(Context.cpu().gpuIndex),
          options.values.precision.orNull
        )
      }
      closingOnFailure(new NativeModel(newHandle, source.toString, outputNames))(finish(_, checkpoint))
    }
  }
}
