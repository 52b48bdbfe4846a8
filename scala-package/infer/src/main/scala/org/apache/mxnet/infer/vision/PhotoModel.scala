package org.apache.mxnet.infer.vision

import java.util.concurrent.CompletableFuture
import java.util.concurrent.TimeUnit.NANOSECONDS

import scala.util.{Failure, Success, Try}

import org.apache.mxnet.{MXNetError, NDArray, ResourceScope, Shape, UnreadableImageException}
import org.apache.mxnet.infer._
import org.apache.mxnet.infer.calls.{CallQueue, Deadline, ModelCalls, QueueLimits}
import org.apache.mxnet.infer.loading.{ModelFile, NativeModel}
import org.apache.mxnet.internal.closing

/** The way from a photo to an answer of type `A`, which detectors, classifiers and embedders share. */
private[infer] final class PhotoModel[A](
    model: NativeModel,
    preparer: PhotoPreparer,
    task: PhotoModel.Task[A],
    options: ModelOptions,
    use: ModelOptions.Use
) extends AutoCloseable {
  import PhotoModel._

  private val isOnGpu = model.context.gpuIndex >= 0
  private val calls = new ModelCalls(model, use.className, options)
  private val sizes = new BatchSizes(model, preparer, options.values.batch)
  private val batches = new PhotoBatches(model, sizes.largest, calls.monitor.countBatch)

  // A trial takes several runs, which calls with timeouts might never let it finish.
  if (sizes.ofCalls > 1) batches.prove(preparer.prepare(preparer.sample).tensor)

  private val queue = {
    val workers = math.max(1, Runtime.getRuntime.availableProcessors / model.threads)
    val limits = QueueLimits(
      options.values.queueLimit.getOrElse(DefaultQueueLimit),
      options.values.workers.getOrElse(workers),
      batches.limit.min(sizes.ofCalls),
      NANOSECONDS.convert(options.values.batchDelay)
    )
    new CallQueue[Request[A], A](calls, limits)(answerHere)
  }

  def classes: Option[ClassList] = task.classes

  def inputSize: Option[Size] = preparer.fixedSize

  def metrics: ModelMXBean = calls.monitor

  def callBytes: Long = model.callBytes(PhotoInputs.shapes(model, preparer.largestShape))

  def requireApplicable(call: CallOptions): Unit = task.interpreter(call): Unit

  def warmUp(): Unit =
    calls.limited(None)(alone(preparer.sample, task.interpreter(CallOptions.Defaults))): Unit

  def one(photo: Photo, call: CallOptions): A = {
    val (deadline, interpret) = (Deadline.of(call), task.interpreter(call))
    require(photo != null, "the photo is null")
    calls.monitor.counted(calls.limited(deadline)(alone(photo, interpret)))
  }

  def later(photo: Photo, call: CallOptions): CompletableFuture[A] = {
    val (deadline, interpret) = (Deadline.of(call), task.interpreter(call))
    require(photo != null, "the photo is null")
    queue.submit(photo -> interpret, deadline)
  }

  /** Many photos under one deadline. */
  def series(call: CallOptions): PhotoSeries[A] = {
    val (deadline, interpret) = (Deadline.of(call), task.interpreter(call))
    new PhotoSeries[A](each(_, deadline, interpret)(_))
  }

  def close(): Unit = {
    queue.close()
    calls.close()
  }

  private def alone(photo: Photo, interpret: Interpreter[A]): A = withTemporaries {
    val prepared = preparer.prepare(photo)
    calls.stopIfInterrupted()
    interpret(batches.alone(prepared.tensor), prepared)
  }

  private def each(photos: Iterator[Photo], deadline: Option[Deadline], interpret: Interpreter[A])(
      action: (Photo, Try[A]) => Unit
  ): Unit = {
    def groupSize() = batches.limit.min(sizes.ofNextGroup())
    def deliver(group: Vector[Photo])(answers: => Vector[Try[A]]): Unit = {
      val spans = group.map(_ => calls.monitor.begin())
      val together = ModelCalls.outcomeOf(calls.limited(deadline) {
        val outcomes = answers
        if (outcomes.exists(_.isFailure)) calls.stopIfInterrupted()
        outcomes
      })
      val outcomes = together.fold(failure => group.map(_ => Failure[A](failure)), identity)
      for ((span, outcome) <- spans.zip(outcomes)) span.end(outcome)
      group.zip(outcomes).foreach {
        // It would hit every other photo too. Those before it have their answers.
        case (_, Failure(fault)) if !fault.isInstanceOf[UnreadableImageException] => throw fault
        case (photo, outcome) => action(photo, outcome)
      }
    }

    if (isOnGpu || model.threads > 1) {
      // The next photos are decoded while the model runs. A GPU leaves the model's threads free for that.
      val decoders = if (isOnGpu) model.threads.min(sizes.largest) else 1
      closing(new PhotoQueue(photos, preparer, decoders, () => groupSize())) { ahead =>
        while (ahead.nonEmpty)
          deliver(ahead.next)(ahead.useNext(ready => answers(ready.map(_.map(_ -> interpret)))))
      }
    } else
      while (photos.hasNext) {
        val group = PhotoQueue.take(photos, groupSize())
        deliver(group)(answerHere(group.map(_ -> interpret)))
      }
  }

  /** Decodes and runs on this thread. */
  private def answerHere(requests: Vector[Request[A]]): Vector[Try[A]] = requests match {
    case Vector((photo, interpret)) => Vector(Try(alone(photo, interpret)))
    case _ =>
      val ready = requests.map { case (photo, interpret) =>
        ModelCalls.outcomeOf {
          calls.stopIfInterrupted()
          ResourceScope.detached(preparer.prepare(photo)) -> interpret
        }
      }
      try answers(ready)
      finally ready.foreach(_.foreach(_._1.tensor.close()))
  }

  /** Photos share a batch if their inputs are of one size. */
  private def answers(photos: Vector[Try[PhotoBatches.Ready[A]]]): Vector[Try[A]] = {
    val readable = photos.zipWithIndex.collect { case (Success(ready), at) => ready -> at }
    val answered = readable.groupBy(_._1._1.input).values.flatMap { alike =>
      alike.map(_._2).zip(batches.run(alike.map(_._1)))
    }
    val byPosition = answered.toMap
    Vector.tabulate(photos.size)(at => photos(at).flatMap(_ => byPosition(at)))
  }
}

private[infer] object PhotoModel {
  type Interpreter[A] = (IndexedSeq[NDArray], PreparedPhoto) => A

  private type Request[A] = (Photo, Interpreter[A])

  private val DefaultQueueLimit = 32

  /** @param interpreter refuses options that cannot apply */
  final case class Task[A](classes: Option[ClassList], interpreter: CallOptions => Interpreter[A])

  /** An opened model, and what is needed to check that it suits a task. `file` is closed after that. */
  final class Candidate(
      model: NativeModel,
      val file: ModelFile,
      val described: PhotoDescription,
      input: Shape,
      options: ModelOptions
  ) {
    val name: String = model.name
    val outputShapes: Vector[Shape] = PhotoInputs.outputShapes(model, input)
    val outputNames: Vector[String] = model.outputNames
    lazy val outputs: OutputMeaning = described.outputs(input)

    def refusingNaN(values: Array[Float]): Array[Float] =
      if (!values.exists(_.isNaN)) values
      else
        throw new MXNetError(
          s"the model $name gave NaN: its weights are damaged, or its values overflow at this pixel scale or precision"
        )

    def classes(count: Option[Long]): ClassList = {
      val own = options.values.labels.map(ClassNames(_, "its list of labels")).orElse(described.labels)
      new ClassList(name, own, count)
    }
  }

  def open[A](source: ModelSource, options: ModelOptions, use: ModelOptions.Use)(
      task: Candidate => Task[A]
  ): PhotoModel[A] = {
    ModelOptions.requireApplicable(options, use)
    require(source != null, "the model's source is null")
    val files = source.fetched
    def layers(file: ModelFile) =
      if (use != ModelOptions.Use.Embedding) None
      else EmbeddingLayer.choose(file, options.values.output, source.toString).map(Seq(_))
    NativeModel.open(files, options, layers)(PhotoInputs.of) { (model, file) =>
      val described = files.describe(model, file)
      for (reason <- described.refusal(use))
        throw new IllegalArgumentException(s"the model ${model.name} $reason")
      val recipe = PixelRecipe.of(model, described, files.folder, options.values)
      val candidate = new Candidate(model, file, described, recipe.layout.shapeOf(recipe.trialSize), options)
      val maxPixels = options.values.maxPixels.getOrElse(ModelOptions.defaultMaxPixels)
      new PhotoModel(
        model,
        new PhotoPreparer(recipe, maxPixels, model.context),
        task(candidate),
        options,
        use
      )
    }
  }
}
