package org.apache.mxnet.spark

import org.apache.spark.ml.linalg.{SQLDataTypes, Vectors}
import org.apache.spark.ml.param.Param
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}
import org.apache.spark.sql.types.DataType

import org.apache.mxnet.infer.{ModelOptions, ModelSource, Photo, PhotoEmbedder}

/**
 * Turns a column of photos into ML vectors, which any of Spark's estimators can learn from.
 * {{{
 * val learner = new LogisticRegression().setFeaturesCol("embedding")
 * new Pipeline().setStages(Array(new ImageEmbedding(), learner)).fit(labelledPhotos)
 * }}}
 * The output column is `embedding` by default. If no model is named, the driver fetches the library's default.
 */
final class ImageEmbedding(override val uid: String) extends PhotoTransformer[ImageEmbedding] {
  def this() = this(Identifiable.randomUID("imageEmbedding"))

  /** The layer that gives the vector. The default is the model's pooled output. */
  val layer: Param[String] = new Param(this, "layer", "the layer that gives the vector", isName _)

  setDefault(outputCol -> "embedding")

  def setLayer(value: String): ImageEmbedding = updated(layer, value)

  def getLayer: String = $(layer)

  private[spark] def defaultModel: Option[ModelSource] = Some(ModelSource.defaultEmbedder)

  private[spark] override def modelOptions: ModelOptions =
    get(layer).foldLeft(super.modelOptions)(_.withOutput(_))

  private[spark] def outputType: DataType = SQLDataTypes.VectorType

  private[spark] def scorer(job: ScoringJob): Scorer = new EmbeddingScorer(photoWork(job))
}

object ImageEmbedding extends MLReadable[ImageEmbedding] {
  override def read: MLReader[ImageEmbedding] = new StageReader(classOf[ImageEmbedding])

  override def load(path: String): ImageEmbedding = read.load(path)
}

private final class EmbeddingScorer(work: PhotoWork) extends PhotoScorer(work) {
  type Model = PhotoEmbedder

  protected def open(source: ModelSource, options: ModelOptions): Model = PhotoEmbedder.open(source, options)

  def taskBytes(embedder: Model): Long = embedder.callBytes

  protected def scoreEach(embedder: Model, photos: Iterator[Photo])(emit: Scorer.Answer => Unit): Unit =
    embedder.embedEach(photos)((_, found) => emit(found.map(values => Vectors.dense(values.map(_.toDouble)))))
}
