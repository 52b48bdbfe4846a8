package org.apache.mxnet.spark

import java.io.{FileNotFoundException, IOException}

import com.fasterxml.jackson.core.JsonProcessingException
import com.fasterxml.jackson.databind.{JsonNode, ObjectMapper}
import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.Path
import org.apache.spark.ml.param.Params
import org.apache.spark.ml.util.{DefaultParamsReadable, MLReader, MLWriter}

import org.apache.mxnet.Compat.Converters._

/** Saves a stage as Spark's own `metadata` folder, and beside it the model. */
private[spark] final class StageWriter(stage: ModelTransformer[_], params: MLWriter) extends MLWriter {
  private lazy val files = stage.modelFiles(sparkSession)

  /** Reads the model first, so that a missing one is found before an older save is deleted. */
  override def save(path: String): Unit = {
    files
    super.save(path)
  }

  protected def saveImpl(path: String): Unit = {
    params.session(sparkSession).save(path)
    new SavedModel(new Path(path), HadoopFiles.configuration(sparkSession)).write(files)
  }
}

/** Reads the model into memory, so that the stage outlives its folder and can be saved over it. */
private[spark] final class StageReader[T <: ModelTransformer[T]](expected: Class[T]) extends MLReader[T] {
  def load(path: String): T = {
    val found = new DefaultParamsReadable[Params] {}.read.session(sparkSession).load(path)
    require(expected.isInstance(found), s"$path holds a ${found.getClass.getName}, not a ${expected.getName}")
    val (stage, folder) = (expected.cast(found), new Path(path))
    val configuration = HadoopFiles.configuration(sparkSession)
    val loaded =
      if (FormatOne.isAt(folder, configuration)) FormatOne.migrate(stage, folder, configuration)
      else stage.restore(new SavedModel(folder, configuration).read(stage.location.toString))
    if (SessionModels.areWantedBy(sparkSession)) loaded.leaveModelWith(sparkSession)
    loaded
  }
}

/** The files that were saved with a stage, and the location that they stand in for. */
private[spark] final case class RestoredModel(location: ModelLocation, files: ModelFiles)

/**
 * The model of a saved stage: any set of named files under `files`, and `model.json`, which is written last.
 * {{{
 * {"formatVersion": 2, "files": [{"name": "ssd-symbol.json", "sha256": "..."}]}
 * }}}
 */
private final class SavedModel(stage: Path, configuration: Configuration) {
  import SavedModel._

  private val manifest = new Path(stage, "model.json")

  def write(files: ModelFiles): Unit = {
    val description = json.createObjectNode().put("formatVersion", Version)
    val entries = description.putArray("files")
    for ((name, content) <- files.contents.toVector.sortBy(_._1)) {
      HadoopFiles.write(fileNamed(name), content, configuration)
      entries.addObject().put("name", name).put("sha256", ModelFiles.sha256(content))
    }
    HadoopFiles.write(
      manifest,
      json.writerWithDefaultPrettyPrinter.writeValueAsBytes(description),
      configuration
    )
  }

  def read(origin: String): ModelFiles =
    try {
      val description = json.readTree(HadoopFiles.read(manifest, configuration))
      val version = description.path("formatVersion").asInt
      if (version > Version)
        throw new IOException(
          s"the stage $stage is in format $version, which needs a newer remx: this reads up to $Version"
        )
      if (version != Version || description.path("files").isEmpty) damaged(s"$manifest describes no model")
      new ModelFiles(origin, description.path("files").elements.asScala.map(readEntry).toMap)
    } catch {
      case failure @ (_: FileNotFoundException | _: JsonProcessingException) => damaged(failure.getMessage)
    }

  private def readEntry(entry: JsonNode): (String, Array[Byte]) = {
    val name = entry.path("name").asText
    val content = HadoopFiles.read(fileNamed(name), configuration)
    if (ModelFiles.sha256(content) != entry.path("sha256").asText)
      damaged(s"$name is not the file that was saved")
    name -> content
  }

  private def fileNamed(name: String): Path = {
    if (name.split("[/\\\\]", -1).exists(Set("", ".", ".."))) damaged(s"'$name' is no file inside its folder")
    HadoopFiles.child(new Path(stage, "files"), name)
  }

  private def damaged(reason: String): Nothing =
    throw new IOException(s"the stage $stage is damaged, or was not saved to the end: $reason")
}

private object SavedModel {
  private val Version = 2
  private val json = new ObjectMapper
}
