package org.apache.mxnet.spark

import org.apache.spark.ml.param.BooleanParam
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}
import org.apache.spark.sql.Row
import org.apache.spark.sql.catalyst.expressions.GenericRowWithSchema
import org.apache.spark.sql.types._

import org.apache.mxnet.infer.{Classification, ModelOptions, ModelSource, Photo, PhotoClassifier}

/**
 * Says what a column of photos shows.
 * {{{
 * new ImageClassification().setModel("hf://google/vit-base-patch16-224").setTopK(3).transform(photos)
 * }}}
 * The output column, `classes` by default, holds `array<struct<label, classId, score>>`, best first.
 * `topK` defaults to 5, and there is no threshold unless one is set.
 * If no model is named, the driver fetches the library's default.
 */
final class ImageClassification(override val uid: String) extends LabellingTransformer[ImageClassification] {
  def this() = this(Identifiable.randomUID("imageClassification"))

  /** Whether logits become probabilities, which is the default. If false, scores are as the graph gives them. */
  val softmax: BooleanParam = new BooleanParam(this, "softmax", "whether logits become probabilities")

  setDefault(outputCol -> "classes", topK -> 5, softmax -> true)

  def setSoftmax(value: Boolean): ImageClassification = updated(softmax, value)

  def getSoftmax: Boolean = $(softmax)

  private[spark] def defaultModel: Option[ModelSource] = Some(ModelSource.defaultClassifier)

  private[spark] override def modelOptions: ModelOptions =
    get(softmax).foldLeft(super.modelOptions)(_.withSoftmax(_))

  private[spark] def outputType: DataType = ArrayType(ClassificationScorer.Fields, containsNull = false)

  private[spark] def scorer(job: ScoringJob): Scorer = new ClassificationScorer(photoWork(job))
}

object ImageClassification extends MLReadable[ImageClassification] {
  override def read: MLReader[ImageClassification] = new StageReader(classOf[ImageClassification])

  override def load(path: String): ImageClassification = read.load(path)
}

private final class ClassificationScorer(work: PhotoWork) extends PhotoScorer(work) {
  type Model = PhotoClassifier

  protected def open(source: ModelSource, options: ModelOptions): Model =
    PhotoClassifier.open(source, options)

  def taskBytes(classifier: Model): Long = classifier.callBytes

  protected def scoreEach(classifier: Model, photos: Iterator[Photo])(emit: Scorer.Answer => Unit): Unit =
    classifier.classifyEach(photos)((_, classes) => emit(classes.map(_.map(ClassificationScorer.toRow))))
}

private object ClassificationScorer {
  val Fields: StructType = new StructType()
    .add("label", StringType, nullable = false)
    .add("classId", IntegerType, nullable = false)
    .add("score", FloatType, nullable = false)

  private def toRow(found: Classification): Row =
    new GenericRowWithSchema(Array[Any](found.label, found.classId, found.score), Fields)
}
