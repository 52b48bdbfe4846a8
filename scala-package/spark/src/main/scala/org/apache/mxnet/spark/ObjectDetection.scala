package org.apache.mxnet.spark

import org.apache.spark.ml.param.Param
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}
import org.apache.spark.sql.Row
import org.apache.spark.sql.catalyst.expressions.GenericRowWithSchema
import org.apache.spark.sql.types._

import org.apache.mxnet.infer.{Detection, Detector, Detr, ModelOptions, ModelSource, Photo}

/**
 * Finds the objects in a column of photos.
 * {{{
 * val photos = spark.read.format("binaryFile").load("s3a://bucket/photos")
 * new ObjectDetection().setErrorCol("error").transform(photos)
 * }}}
 * The output column, `detections` by default, holds `array<struct<label, classId, score, xmin, ymin, xmax,
 * ymax>>`: best first, with corners in fractions of the upright photo. The threshold defaults to 0.5.
 * If no model is named, the driver fetches the library's default, DETR.
 */
final class ObjectDetection(override val uid: String) extends LabellingTransformer[ObjectDetection] {
  def this() = this(Identifiable.randomUID("objectDetection"))

  /** A folder with DETR's `config.json` and `model.safetensors`, in place of `model`. */
  val detrFolder: Param[String] = new Param(this, "detrFolder", "a folder that holds DETR's files", isName _)

  /** How the outputs are read, where the model does not show it: a name that `ModelOptions.withForm` takes. */
  val form: Param[String] =
    new Param(this, "form", "how the model's outputs are read", isName _)

  setDefault(outputCol -> "detections", threshold -> 0.5)

  def setDetrFolder(value: String): ObjectDetection = relocated(detrFolder, value)

  def setForm(value: String): ObjectDetection = updated(form, value)

  def getDetrFolder: String = $(detrFolder)

  def getForm: String = $(form)

  private[spark] override def modelOptions: ModelOptions =
    get(form).foldLeft(super.modelOptions)(_.withForm(_))

  private[spark] def defaultModel: Option[ModelSource] = Some(ModelSource.detr())

  private[spark] override def locationParams: Seq[Param[String]] = super.locationParams :+ detrFolder

  /** Naming the weights spares the driver a look at the folder, for which it would need an engine. */
  private[spark] override def locationIn(param: Param[String]): String =
    if (param == detrFolder) s"${$(param).stripSuffix("/")}/${Detr.WeightsFile}" else $(param)

  private[spark] def outputType: DataType = ArrayType(DetectionScorer.Fields, containsNull = false)

  private[spark] def scorer(job: ScoringJob): Scorer = new DetectionScorer(photoWork(job))
}

object ObjectDetection extends MLReadable[ObjectDetection] {
  override def read: MLReader[ObjectDetection] = new StageReader(classOf[ObjectDetection])

  override def load(path: String): ObjectDetection = read.load(path)
}

private final class DetectionScorer(work: PhotoWork) extends PhotoScorer(work) {
  type Model = Detector

  protected def open(source: ModelSource, options: ModelOptions): Detector = Detector.open(source, options)

  def taskBytes(detector: Detector): Long = detector.callBytes

  protected def scoreEach(detector: Detector, photos: Iterator[Photo])(emit: Scorer.Answer => Unit): Unit =
    detector.detectEach(photos)((_, found) => emit(found.map(_.map(DetectionScorer.toRow))))
}

private object DetectionScorer {
  val Fields: StructType = Seq("xmin", "ymin", "xmax", "ymax").foldLeft(ClassificationScorer.Fields) {
    (fields, corner) => fields.add(corner, FloatType, nullable = false)
  }

  private def toRow(found: Detection): Row = {
    import found._
    new GenericRowWithSchema(
      Array[Any](label, classId, score, box.xmin, box.ymin, box.xmax, box.ymax),
      Fields
    )
  }
}
