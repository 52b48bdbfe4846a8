package org.apache.mxnet.infer

import java.nio.file.Path
import java.util.Locale

import org.apache.mxnet.Symbol
import org.apache.mxnet.infer.families.{DetrFamily, ModelFamily, MxnetFamily}
import org.apache.mxnet.infer.loading.{ModelFileNames, ModelFolder, NativeModel, Weights}
import org.apache.mxnet.infer.vision.PhotoDescription

/** Where a model's files are. It is serializable, and reads nothing until a model is opened from it. */
@SerialVersionUID(2L)
final class ModelSource private (
    private val family: ModelFamily,
    private[infer] val folder: ModelFolder,
    name: String,
    hasEpochs: Boolean
) extends Serializable {

  /** The same model, once any files that had to be downloaded are here. */
  private[infer] def fetched: ModelSource = new ModelSource(family, folder.fetched, name, hasEpochs)

  private[infer] def symbol: Symbol = family.symbol(folder)

  private[mxnet] def symbolJson: Array[Byte] = family.symbolJson(folder)

  private[mxnet] def weights(epoch: Int): Weights = {
    require(
      hasEpochs || epoch == 0,
      s"withEpoch (--epoch) cannot apply: the model $name has one set of weights"
    )
    family.weights(folder, epoch)
  }

  private[infer] def describe(model: NativeModel): PhotoDescription = family.describe(folder, model)

  override def equals(other: Any): Boolean = other match {
    case that: ModelSource => family == that.family && folder == that.folder
    case _ => false
  }

  override def hashCode: Int = (family, folder).hashCode

  override def toString: String = name
}

object ModelSource {

  /**
   * The files `PREFIX-symbol.json` and `PREFIX-0000.params`, with `synset.txt` and `preprocessor_config.json`
   * if they lie beside them.
   */
  def prefix(prefix: String): ModelSource = {
    val graph = Path.of(symbolFile(present(prefix, "prefix")))
    val folder = Option(graph.getParent).fold("")(_.toString)
    new ModelSource(
      MxnetFamily(stemOf(graph.getFileName.toString)),
      ModelFolder.OnDisk(folder),
      prefix,
      hasEpochs = true
    )
  }

  /** The same files as for [[prefix]] on the class path, as in `resource("models/ssd")`. */
  def resource(prefix: String): ModelSource = {
    val path = present(prefix, "prefix").stripPrefix("/")
    val (folder, stem) = path.splitAt(path.lastIndexOf('/') + 1)
    new ModelSource(
      MxnetFamily(stem),
      ModelFolder.OnClassPath(folder),
      s"$path on the class path",
      hasEpochs = true
    )
  }

  /** The contents of a symbol file and a params file. The arrays are not copied. */
  def bytes(symbolJson: Array[Byte], params: Array[Byte]): ModelSource = {
    val files = Map(
      symbolFile("model") -> present(symbolJson, "symbolJson"),
      paramsFile("model", 0) -> present(params, "params")
    )
    val name = "given as bytes"
    new ModelSource(MxnetFamily("model"), ModelFolder.InMemory(files, name), name, hasEpochs = false)
  }

  /** The default model, from the user's cache. The first use downloads it: see [[Detr]]. */
  def detr(): ModelSource = new ModelSource(DetrFamily, ModelFolder.DefaultDetr, "DETR", hasEpochs = false)

  /** DETR from a folder that holds `config.json`, `model.safetensors` and perhaps `preprocessor_config.json`. */
  def detr(folder: Path): ModelSource =
    new ModelSource(
      DetrFamily,
      ModelFolder.OnDisk(present(folder, "folder").toString),
      s"DETR in $folder",
      hasEpochs = false
    )

  /** DETR from the contents of `config.json` and `model.safetensors`. The arrays are not copied. */
  def detr(configJson: Array[Byte], safetensors: Array[Byte]): ModelSource = fromFiles(
    "DETR",
    Map(
      Detr.ConfigFile -> present(configJson, "configJson"),
      Detr.WeightsFile -> present(safetensors, "safetensors")
    )
  )

  /** The names of a checkpoint's files, whose prefix ends in `stem`. */
  private[mxnet] def checkpointFiles(stem: String, epoch: Int): ModelFileNames =
    MxnetFamily(stem).fileNames(epoch)

  private[mxnet] def detrFiles: ModelFileNames = DetrFamily.fileNames(0)

  /**
   * A model from the contents of its files, by their names, which tell its family.
   *
   * @param name what messages call the model
   */
  private[mxnet] def fromFiles(name: String, files: Map[String, Array[Byte]]): ModelSource = {
    val family = files.keys.find(_.endsWith(SymbolSuffix)).map(file => MxnetFamily(stemOf(file)))
    new ModelSource(family.getOrElse(DetrFamily), ModelFolder.InMemory(files, name), name, family.isDefined)
  }

  private[mxnet] val SynsetFile: String = "synset.txt"
  private[mxnet] val PreprocessorFile: String = "preprocessor_config.json"
  private val SymbolSuffix = "-symbol.json"

  private[infer] def synsetBeside(prefix: String): Path =
    Path.of(symbolFile(prefix)).resolveSibling(SynsetFile)

  private[mxnet] def symbolFile(prefix: String): String = prefix + SymbolSuffix

  private[mxnet] def paramsFile(prefix: String, epoch: Int): String =
    "%s-%04d.params".formatLocal(Locale.ROOT, prefix, epoch)

  private def stemOf(symbolFile: String) = symbolFile.stripSuffix(SymbolSuffix)

  private def present[A](value: A, name: String): A = {
    require(value != null, s"$name is null")
    value
  }
}
