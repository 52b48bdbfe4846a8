package org.apache.mxnet.infer.vision

import java.util.concurrent.{CompletableFuture, CompletionException, ExecutorService, Executors}

import scala.collection.mutable
import scala.util.{Failure, Success, Try}

import org.apache.mxnet.{MXNetError, NDArray, ResourceScope, Shape, UnreadableImageException}
import org.apache.mxnet.infer.{closing, withTemporaries, ModelOptions, ModelSource, Photo}
import org.apache.mxnet.infer.loading.{ModelFile, NativeModel}

/** The way from a photo to an answer of type `A`, which detectors, classifiers and embedders share. */
private[infer] final class PhotoModel[A](
    model: NativeModel,
    preparer: PhotoPreparer,
    interpret: PhotoModel.Interpreter[A]
) extends AutoCloseable {
  private val decodesAhead = model.threads > 1

  def one(photo: Photo): A = {
    require(photo != null, "the photo is null")
    withTemporaries(answer(preparer.prepare(photo)))
  }

  def all(photos: scala.collection.Iterable[Photo]): IndexedSeq[Try[A]] = {
    val answers = Vector.newBuilder[Try[A]]
    each(photos.iterator)((_, result) => answers += result)
    answers.result()
  }

  def each(photos: Iterator[Photo])(action: (Photo, Try[A]) => Unit): Unit =
    if (decodesAhead) overlapped(photos, action)
    else photos.foreach(photo => action(photo, unlessUnreadable(one(photo))))

  def callBytes: Long = model.callBytes(PhotoInputs.shapes(model, preparer.largestShape))

  def close(): Unit = model.close()

  private def answer(prepared: PreparedPhoto): A =
    interpret(model.run(PhotoInputs.arrays(model, prepared.tensor)), prepared)

  /** Only a bad photo is a `Failure`: a fault of the engine would hit every other photo too. */
  private def unlessUnreadable[B](work: => B): Try[B] =
    try Success(work)
    catch { case failure: UnreadableImageException => Failure(failure) }

  /** Decodes each photo on a thread of its own while the model runs on the one before. */
  private def overlapped(photos: Iterator[Photo], action: (Photo, Try[A]) => Unit): Unit = {
    val decoder = PhotoModel.newDecoderThread()
    val pending = mutable.Queue.empty[(Photo, CompletableFuture[PreparedPhoto])]
    def decodeAhead(): Unit = while (pending.size < 2 && photos.hasNext) {
      val photo = photos.next()
      require(photo != null, "a photo is null")
      pending += photo -> CompletableFuture.supplyAsync(
        () => ResourceScope.detached(preparer.prepare(photo)),
        decoder
      )
    }
    try {
      decodeAhead()
      while (pending.nonEmpty) {
        val (photo, decoding) = pending.dequeue()
        val result = unlessUnreadable {
          val prepared = PhotoModel.await(decoding)
          closing(prepared.tensor)(_ => withTemporaries(answer(prepared)))
        }
        decodeAhead()
        action(photo, result)
      }
    } finally {
      decoder.shutdown()
      pending.foreach { case (_, decoding) => Try(decoding.join().tensor.close()) }
    }
  }
}

private[infer] object PhotoModel {
  type Interpreter[A] = (IndexedSeq[NDArray], PreparedPhoto) => A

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

    def labeller(classes: Option[Long]): Int => String = {
      val own = options.values.labels.map(ClassNames(_, "its list of labels")).orElse(described.labels)
      own.fold[Int => String](_.toString)(_.labeller(name, classes))
    }
  }

  def open[A](source: ModelSource, options: ModelOptions, use: ModelOptions.Use)(
      interpreter: Candidate => Interpreter[A]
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
      new PhotoModel(model, new PhotoPreparer(recipe, maxPixels), interpreter(candidate))
    }
  }

  private def newDecoderThread(): ExecutorService = Executors.newSingleThreadExecutor { work =>
    val thread = new Thread(work, "remx-decoder")
    thread.setDaemon(true)
    thread
  }

  /** Not interruptible, since the tensor has to be received to be freed. */
  private def await[B](result: CompletableFuture[B]): B =
    try result.join()
    catch { case wrapper: CompletionException => throw wrapper.getCause }
}
