package org.apache.mxnet.infer.vision

import scala.util.{Failure, Success, Try}

import org.apache.mxnet.{MXNetError, NDArray, Shape}
import org.apache.mxnet.infer.{closing, withTemporaries, ModelOptions, ModelSource, Photo}
import org.apache.mxnet.infer.loading.{ModelFile, NativeModel}

/** The way from a photo to an answer of type `A`, which detectors, classifiers and embedders share. */
private[infer] final class PhotoModel[A](
    model: NativeModel,
    preparer: PhotoPreparer,
    interpret: PhotoModel.Interpreter[A]
) extends AutoCloseable {
  private val isOnGpu = model.context.gpuIndex >= 0
  private val batches = new PhotoBatches(model, if (isOnGpu) PhotoModel.GpuBatch else 1)

  def one(photo: Photo): A = {
    require(photo != null, "the photo is null")
    withTemporaries {
      val prepared = preparer.prepare(photo)
      interpret(batches.alone(prepared.tensor), prepared)
    }
  }

  def all(photos: scala.collection.Iterable[Photo]): IndexedSeq[Try[A]] = {
    val answers = Vector.newBuilder[Try[A]]
    each(photos.iterator)((_, result) => answers += result)
    answers.result()
  }

  def each(photos: Iterator[Photo])(action: (Photo, Try[A]) => Unit): Unit =
    if (isOnGpu || model.threads > 1) overlapped(photos, action)
    else photos.foreach(photo => action(photo, PhotoQueue.unlessUnreadable(one(photo))))

  def callBytes: Long = model.callBytes(PhotoInputs.shapes(model, preparer.largestShape))

  def close(): Unit = model.close()

  /** Decodes the next photos while the model runs. A GPU leaves the model's threads free for that. */
  private def overlapped(photos: Iterator[Photo], action: (Photo, Try[A]) => Unit): Unit = {
    val decoders = if (isOnGpu) model.threads.min(PhotoModel.GpuBatch) else 1
    closing(new PhotoQueue(photos, preparer, decoders, () => batches.limit)) { queue =>
      while (queue.nonEmpty) queue.useNext(answers).foreach {
        // A fault in one photo's outputs is thrown only once the photos before it have their answers.
        case (photo, Success(answer)) => action(photo, Success(answer.get))
        case (photo, Failure(unreadable)) => action(photo, Failure(unreadable))
      }
    }
  }

  /** Photos share a batch if their inputs are of one size. */
  private def answers(photos: Vector[PreparedPhoto]): Vector[Try[A]] = {
    val numbered = photos.map(_.input).distinct.flatMap { size =>
      val (alike, positions) = photos.zipWithIndex.filter(_._1.input == size).unzip
      positions.zip(batches.run(alike)((outputs, photo) => Try(interpret(outputs, photo))))
    }
    numbered.sortBy(_._1).map(_._2)
  }
}

private[infer] object PhotoModel {
  type Interpreter[A] = (IndexedSeq[NDArray], PreparedPhoto) => A

  /** Half of the rows that a Spark task holds by default, so that one half decodes while the other runs. */
  private val GpuBatch = 16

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
      new PhotoModel(model, new PhotoPreparer(recipe, maxPixels, model.context), interpreter(candidate))
    }
  }
}
