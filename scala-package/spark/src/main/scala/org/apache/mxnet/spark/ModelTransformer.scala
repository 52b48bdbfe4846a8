package org.apache.mxnet.spark

import org.apache.spark.ml.Transformer
import org.apache.spark.ml.param.{IntParam, LongParam, Param, ParamMap, ParamValidators}
import org.apache.spark.ml.param.shared.{HasInputCol, HasOutputCol}
import org.apache.spark.ml.util.{DefaultParamsWritable, MLWriter}
import org.apache.spark.sql.{DataFrame, Dataset, SparkSession}
import org.apache.spark.sql.types.{DataType, StringType, StructType}

import org.apache.mxnet.infer.{ModelOptions, ModelSource}

/**
 * What the transformers share: a model, the column it reads, and the columns it adds.
 *
 * Each call of `transform` reads the model's files on the driver, so the executors need no access to them. It
 * throws there if the model does not suit the stage, or cannot fit the executors' memory.
 * An executor loads a model once, for all its tasks, and releases it when it has gone unused for a while.
 *
 * @tparam T the concrete transformer, which the setters return
 */
abstract class ModelTransformer[T <: ModelTransformer[T]] private[spark] ()
    extends Transformer
    with HasInputCol
    with HasOutputCol
    with DefaultParamsWritable {

  /**
   * A checkpoint's prefix, an `.onnx` file or a folder in the layout of the Hugging Face hub, on a Hadoop file
   * system or the driver's disk; or `hf://owner/name[@revision][/file]`, which the driver fetches.
   */
  final val model: Param[String] =
    new Param(this, "model", "a checkpoint's prefix, an .onnx file, a folder or an hf:// address", isName _)

  /** Names `PREFIX-symbol.json` and `PREFIX-0000.params`, on a Hadoop file system or the driver's disk. */
  final val modelPrefix: Param[String] =
    new Param(this, "modelPrefix", "the path of the model's files, up to -symbol.json", isName _)

  /** The number in the name of the params file. The default is 0. */
  final val epoch: IntParam =
    new IntParam(this, "epoch", "the number in the name of the params file", ParamValidators.gtEq(0))

  /** How layers multiply, as `ModelOptions.withPrecision` names it. The executors must have the hardware for it. */
  final val precision: Param[String] =
    new Param(this, "precision", "how layers multiply: float32, bfloat16, or on a GPU tf32 or float16")

  /** The column that says why a row has no result. Without one, such a row fails the job. */
  final val errorCol: Param[String] =
    new Param(this, "errorCol", "the column that says why a row has no result", isName _)

  /** How many rows a task scores at a time. The default is 32. */
  final val batchSize: IntParam =
    new IntParam(this, "batchSize", "how many rows a task scores at a time", ParamValidators.gt(0))

  /** The bytes of input at which a task ends a batch, and stops reading ahead. The default is 32 MiB. */
  final val bufferBytes: LongParam =
    new LongParam(
      this,
      "bufferBytes",
      "the bytes of input that a task holds at a time",
      ParamValidators.gt(0)
    )

  /** Stands in for `restored` over Spark Connect: see `SessionModels`. */
  private[spark] final val loadedModel: Param[String] =
    new Param(this, "loadedModel", "set by load over Spark Connect: the server's key to the model", isName _)

  setDefault(epoch -> 0, batchSize -> 32, bufferBytes -> (32L << 20))

  /** The model that was saved with this stage. It stands in for its location until that is set anew. */
  private var restored: Option[RestoredModel] = None

  /** Replaces the stage's model, by whichever param that was named. */
  def setModel(location: String): T = {
    val self = relocated(model, location)
    locationParams.filter(_ != model).foreach(clear)
    self
  }

  def setModelPrefix(value: String): T = relocated(modelPrefix, value)

  def setEpoch(value: Int): T = updated(epoch, value)

  def setPrecision(value: String): T = updated(precision, value)

  def setInputCol(value: String): T = updated(inputCol, value)

  def setOutputCol(value: String): T = updated(outputCol, value)

  def setErrorCol(value: String): T = updated(errorCol, value)

  def setBatchSize(value: Int): T = updated(batchSize, value)

  def setBufferBytes(value: Long): T = updated(bufferBytes, value)

  def getModel: String = $(model)

  def getModelPrefix: String = $(modelPrefix)

  def getEpoch: Int = $(epoch)

  def getPrecision: String = $(precision)

  def getErrorCol: String = $(errorCol)

  def getBatchSize: Int = $(batchSize)

  def getBufferBytes: Long = $(bufferBytes)

  /** Adds the output column, then the error column. Refuses wrong columns and params, and reads no file. */
  override def transformSchema(schema: StructType): StructType = {
    checkParams()
    checkInput(Columns.find(schema, $(inputCol)))
    val added = ($(outputCol) -> outputType) +: get(errorCol).map(_ -> StringType).toSeq
    added.foldLeft(schema) { case (before, (name, dataType)) => Columns.append(before, name, dataType) }
  }

  override def transform(dataset: Dataset[_]): DataFrame = {
    val schema = transformSchema(dataset.schema, logging = true)
    val session = dataset.sparkSession
    val files = modelFiles(session)
    val input = Columns.find(dataset.schema, $(inputCol))
    val scoring = scorer(ScoringJob(session, files, input, BatchLimit($(batchSize), $(bufferBytes))))
    val options = modelOptions
    Preflight.check(session.sparkContext.getConf, files, options, scoring)
    Scorer.appendAnswers(dataset.toDF(), scoring, ShippedModel(session.sparkContext, files, options), schema)
  }

  override def copy(extra: ParamMap): T = {
    val twin = defaultCopy[ModelTransformer[T]](extra)
    twin.restored = restored
    twin.asInstanceOf[T]
  }

  /** Saves the params together with a copy of the model's files. */
  override def write: MLWriter = get(loadedModel).fold[MLWriter](new StageWriter(this, super.write)) { key =>
    // The key means nothing to another server, so it is not saved.
    val twin: ModelTransformer[T] = copy(ParamMap.empty)
    twin.clear(twin.loadedModel)
    twin.restored = Some(SessionModels(key))
    twin.write
  }

  private[spark] def outputType: DataType

  private[spark] def checkInput(column: InputColumn): Unit

  private[spark] def scorer(job: ScoringJob): Scorer

  private[spark] def modelOptions: ModelOptions =
    get(precision).foldLeft(new ModelOptions().withEpoch($(epoch)))(_.withPrecision(_))

  private[spark] def checkParams(): Unit = {
    location
    modelOptions
  }

  /** The model of a stage that names none. */
  private[spark] def defaultModel: Option[ModelSource]

  /** The params that can each name the model. */
  private[spark] def locationParams: Seq[Param[String]] = Seq(model, modelPrefix)

  private[spark] def locationIn(param: Param[String]): String = $(param)

  private[spark] def location: ModelLocation = {
    val naming = locationParams.filter(isSet(_))
    require(naming.size <= 1, s"$uid has more than one model: ${naming.map(_.name).mkString(" and ")}")
    naming.headOption.fold[ModelLocation] {
      require(defaultModel.nonEmpty, s"$uid has no model: call setModel")
      require($(epoch) == 0, s"$uid has an epoch, which applies only to a checkpoint: call setModel")
      ModelLocation.Default(defaultModel.get)
    }(param => ModelLocation.At(locationIn(param), $(epoch)))
  }

  private[spark] def modelFiles(session: SparkSession): ModelFiles =
    restored.orElse(get(loadedModel).map(SessionModels(_))) match {
      case Some(saved) if saved.location == location => saved.files
      case _ => location.read(HadoopFiles.configuration(session))
    }

  private[spark] def restore(files: ModelFiles): T = {
    restored = Some(RestoredModel(location, files))
    this.asInstanceOf[T]
  }

  private[spark] def leaveModelWith(session: SparkSession): Unit =
    for (saved <- restored) set(loadedModel, SessionModels.keep(session, saved))

  private[spark] def updated[A](param: Param[A], value: A): T = set(param, value).asInstanceOf[T]

  private[spark] def relocated(param: Param[String], value: String): T = {
    val self = updated(param, value)
    restored = None
    clear(loadedModel)
    self
  }

  private[spark] def isName(text: String): Boolean = text != null && text.nonEmpty
}
