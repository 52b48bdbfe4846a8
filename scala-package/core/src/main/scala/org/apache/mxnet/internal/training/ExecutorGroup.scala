package org.apache.mxnet.internal.training

import org.apache.mxnet._
import org.apache.mxnet.internal.symbols.SymbolInference

/**
 * A graph bound once for each context, each to its own rows of the batch. The first executor has the parameters
 * themselves, and after `backward` their gradients over the whole batch. The others share the weights if they are on
 * the same device, and are otherwise given them before each pass.
 */
private[mxnet] final class ExecutorGroup private (
    val executors: Vector[Executor],
    rows: Vector[Range],
    inputAxes: Map[String, Int],
    outputAxes: IndexedSeq[Int]
) {
  import ExecutorGroup._

  private val (first, others) = (executors.head, executors.tail)
  private val weightNames = first.argDict.keySet -- inputAxes.keySet

  def batchSize: Int = rows.last.end

  def forward(isTrain: Boolean, inputs: Seq[(String, NDArray)]): Unit =
    if (others.isEmpty) first.forward(isTrain, inputs: _*)
    else
      ResourceScope.using() {
        for (other <- others) {
          for (name <- weightNames if !isBeside(other.argDict(name), first.argDict(name)))
            other.argDict(name).set(first.argDict(name))
          for ((name, state) <- other.auxDict) state.set(first.auxDict(name))
        }
        for ((executor, range) <- executors.zip(rows))
          executor.forward(
            isTrain,
            inputs.map { case (name, array) => (name, cut(array, inputAxes(name), range)) }: _*
          )
        if (isTrain)
          for ((name, state) <- first.auxDict)
            addUp(state, others.map(_.auxDict(name))) /= executors.length.toFloat
      }

  def backward(outGrads: Array[NDArray]): Unit =
    if (others.isEmpty) first.backward(outGrads)
    else
      ResourceScope.using() {
        require(
          outGrads.length <= outputAxes.length,
          s"there are ${outGrads.length} gradients for ${outputAxes.length} outputs"
        )
        for ((executor, range) <- executors.zip(rows))
          executor.backward(outGrads.zip(outputAxes).map {
            case (null, _) => null
            case (gradient, axis) => cut(gradient, axis, range).asInContext(executor.outputs.head.context)
          })
        for ((name, gradient) <- weightGradients) addUp(gradient, others.map(_.gradDict(name)))
      }

  def weightGradients: Map[String, NDArray] =
    first.gradDict.filter { case (name, gradient) => gradient != null && weightNames(name) }

  def outputs: IndexedSeq[IndexedSeq[NDArray]] =
    first.outputs.indices.map(index => executors.map(_.outputs(index)))

  def outputShapes: IndexedSeq[Shape] = outputs.zip(outputAxes).map { case (parts, axis) =>
    if (others.isEmpty || axis < 0) parts.head.shape
    else withExtent(parts.head.shape, axis, parts.map(_.shape(axis)).sum)
  }

  def mergedOutputs: IndexedSeq[NDArray] =
    outputs.zip(outputAxes).map { case (parts, axis) => joined(parts, axis) }

  def inputGradients(name: String): IndexedSeq[NDArray] = executors.map(_.gradDict(name))

  def mergedInputGradient(name: String): NDArray =
    if (others.isEmpty || inputAxes(name) >= 0) joined(inputGradients(name), inputAxes(name))
    else ResourceScope.using()(addUp(first.gradDict(name).copy(), inputGradients(name).tail))

  def dispose(): Unit = executors.foreach(_.dispose())

  private def cut(array: NDArray, axis: Int, range: Range): NDArray =
    if (axis < 0) array
    else {
      require(
        array.shape(axis) == batchSize,
        s"axis $axis of ${array.shape} is not the batch size, $batchSize"
      )
      if (axis == 0) array.slice(range.start, range.end)
      else NDArray.api.slice_axis(array, axis, range.start, range.end).head
    }
}

private[mxnet] object ExecutorGroup {

  /**
   * What to bind.
   *
   * @param inputs the data and the labels that are described
   * @param notParameters these, and all other arguments that are no weights
   * @param parameter the array for a weight or an auxiliary state, on the first context
   * @param request the `gradReq` of an argument
   * @param gradients arrays that the weights' gradients are to share; if there are none, they are made on first use
   * @param isChecked whether an operator without a gradient fails the binding, and not only the first training pass
   */
  final case class Plan(
      graph: Symbol,
      inputs: IndexedSeq[DataDesc],
      notParameters: Set[String],
      parameterShapes: Map[String, Shape],
      parameter: DataDesc => NDArray,
      request: String => String,
      gradients: Map[String, NDArray],
      isChecked: Boolean
  )

  /** The group and its arrays belong to no scope. A context whose share of the batch is empty gets no executor. */
  def bind(plan: Plan, contexts: Vector[Context], loads: Vector[Float]): ExecutorGroup = {
    val axes = plan.inputs
      .map(input => (input.name, if (input.shape.length == 0) -1 else batchAxis(input.layout)))
      .toMap
    val batchSize =
      plan.inputs.find(input => axes(input.name) >= 0).fold(1)(input => input.shape(axes(input.name)))
    val ends =
      loads.scanLeft(0.0)(_ + _).map(load => math.round(load / loads.map(_.toDouble).sum * batchSize).toInt)
    val shares = contexts.indices
      .map(i => (contexts(i), ends(i) until ends(i + 1)))
      .toVector
      .filter(_._2.nonEmpty) match {
      case several if several.length > 1 => (contexts.head, several.head._2) +: several.tail
      case _ => Vector((contexts.head, 0 until batchSize))
    }
    def shapeIn(input: DataDesc, range: Range): Shape = axes(input.name) match {
      case axis if axis < 0 || shares.length == 1 => input.shape
      case axis =>
        require(
          input.shape(axis) == batchSize,
          s"${input.name} is ${input.shape}, so it cannot be split among the contexts as a batch of $batchSize is"
        )
        withExtent(input.shape, axis, range.length)
    }
    val executors = ResourceScope.detached(ResourceScope.using() {
      shares.foldLeft(Vector.empty[Executor]) { case (earlier, (context, range)) =>
        earlier :+ bindOne(
          plan,
          context,
          plan.inputs.map(input => (input.name, shapeIn(input, range))),
          earlier.headOption
        )
      }
    })
    val outputAxes = executors.head.outputs.indices.map { index =>
      if (shares.length == 1) 0
      else ResourceScope.using()(plan.graph.get(index).attr("__layout__").fold(0)(batchAxis))
    }
    new ExecutorGroup(executors, shares.map(_._2), plan.notParameters.map((_, -1)).toMap ++ axes, outputAxes)
  }

  private def bindOne(
      plan: Plan,
      context: Context,
      shapes: Seq[(String, Shape)],
      leader: Option[Executor]
  ): Executor = {
    val types = plan.inputs.map(input => (input.name, input.dtype)).toMap
    val (argDescs, auxDescs) = SymbolInference.variables(plan.graph, plan.parameterShapes ++ shapes, types)
    val owned = Vector.newBuilder[NDArray]
    def own(array: NDArray): NDArray = {
      owned += array
      array
    }
    def zeros(desc: DataDesc): NDArray = own(NDArray.zeros(desc.shape, context, desc.dtype))
    val args = argDescs.map { desc =>
      if (plan.notParameters(desc.name)) zeros(desc)
      else
        leader.map(_.argDict(desc.name)) match {
          case None => plan.parameter(desc)
          case Some(weight) if weight.context.gpuIndex == Context.resolve(context).gpuIndex => weight
          case Some(_) => zeros(desc)
        }
    }
    val aux = auxDescs.map(desc => if (leader.isEmpty) plan.parameter(desc) else zeros(desc))
    // Only the first executor adds to the weights' earlier gradients.
    val requests = argDescs.map(_.name).map { name =>
      if (leader.isDefined && !plan.notParameters(name) && plan.request(name) == "add") "write"
      else plan.request(name)
    }
    val gradients =
      if (leader.isDefined || plan.gradients.isEmpty) null
      else
        argDescs.zip(requests).map {
          case (_, "null") => null
          case (desc, _) =>
            val fitting =
              plan.gradients.get(desc.name).filter(old => old.shape == desc.shape && old.dtype == desc.dtype)
            fitting.getOrElse(zeros(desc))
        }
    Executor.bind(
      plan.graph,
      context,
      args,
      aux,
      owned.result(),
      Executor.Gradients(requests, gradients, plan.isChecked)
    )
  }

  /** -1 for a layout without a batch axis. */
  private def batchAxis(layout: String): Int =
    if (layout == Layout.UNDEFINED) 0 else layout.indexOf('N'.toInt)

  private def withExtent(shape: Shape, axis: Int, extent: Int): Shape = Shape(
    shape.toVector.updated(axis, extent)
  )

  private def isBeside(one: NDArray, other: NDArray): Boolean = one.context.gpuIndex == other.context.gpuIndex

  private def beside(array: NDArray, place: NDArray): NDArray =
    if (isBeside(array, place)) array else array.copyTo(place.context)

  private def addUp(total: NDArray, parts: Seq[NDArray]): NDArray = {
    parts.foreach(part => total += beside(part, total))
    total
  }

  /** A single part, or the first of those without a batch axis, is not copied. */
  private def joined(parts: IndexedSeq[NDArray], axis: Int): NDArray =
    if (parts.length == 1 || axis < 0) parts.head
    else ResourceScope.using()(NDArray.concatenate(parts.map(beside(_, parts.head)), axis))
}
