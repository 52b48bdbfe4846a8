package org.apache.mxnet.infer

import java.nio.file.{Files, LinkOption, Path}
import java.util.Locale

import org.apache.mxnet.infer.families.{ModelFamily, MxnetFamily, NetworkFamily, Survey}
import org.apache.mxnet.infer.hub.{DefaultModel, HubModel}
import org.apache.mxnet.infer.loading.{
  ExternalData,
  ModelFile,
  ModelFileNames,
  ModelFolder,
  ModelPlace,
  NativeModel
}
import org.apache.mxnet.infer.vision.PhotoDescription

/** Where a model's files are. It is serializable, and reads nothing until a model is opened from it. */
@SerialVersionUID(3L)
final class ModelSource private (private val place: ModelPlace, name: String) extends Serializable {

  /** The same model, once it has been found and any files that had to be downloaded are here. */
  private[mxnet] def fetched: ModelSource = new ModelSource(place.found, name)

  private[infer] def folder: ModelFolder = place.found.folder

  /** The model joins the current scope. */
  private[mxnet] def read(epoch: Int): ModelFile =
    atEpoch(epoch)(found => found.family.read(found.folder, epoch))

  private[mxnet] def survey(epoch: Int): Survey =
    atEpoch(epoch)(found => found.family.survey(found.folder, epoch))

  /** The files of a model on disk or on the hub, by their names in its folder. A required one may be missing. */
  private[mxnet] def filesOnDisk(epoch: Int): Map[String, Path] = atEpoch(epoch) { found =>
    def pathOf(file: String) = Path.of(found.folder.describe(file))
    val names = found.family.fileNames(epoch)
    val external = names.required.filter(ModelPlace.isOnnx).flatMap { model =>
      val files = withTemporaries(found.folder.onnx(model).externalFiles).map(ModelFileNames.beside(model, _))
      files.foreach(file => ExternalData.requireKeptWith(pathOf(model), pathOf(file)))
      files
    }
    val present = names.optional.filter(file => Files.exists(pathOf(file), LinkOption.NOFOLLOW_LINKS))
    (names.required ++ present ++ external).map(file => file -> pathOf(file)).toMap
  }

  private[infer] def describe(model: NativeModel, file: ModelFile): PhotoDescription = {
    val found = place.found
    found.family.describe(found.folder, model, file)
  }

  private def atEpoch[A](epoch: Int)(use: ModelPlace.Found => A): A = {
    val found = place.found
    require(
      found.family.hasEpochs || epoch == 0,
      s"withEpoch (--epoch) cannot apply: the model $name has one set of weights"
    )
    use(found)
  }

  override def equals(other: Any): Boolean = other match {
    case that: ModelSource => place == that.place
    case _ => false
  }

  override def hashCode: Int = place.hashCode

  override def toString: String = name
}

object ModelSource {

  /**
   * Any model: a checkpoint's prefix, an `.onnx` file, a folder in the layout of the Hugging Face hub, or
   * `hf://owner/name[@revision][/file]`. Only the last touches the network, and shares the hub's standard cache.
   */
  def at(location: String): ModelSource = {
    if (HubModel.isNamedBy(present(location, "location"))) HubModel.parse(location)
    new ModelSource(ModelPlace.At(location), location)
  }

  /**
   * The files `PREFIX-symbol.json` and `PREFIX-0000.params`, with `synset.txt` and `preprocessor_config.json`
   * if they lie beside them.
   */
  def prefix(prefix: String): ModelSource =
    new ModelSource(ModelPlace.ofPrefix(present(prefix, "prefix")), prefix)

  /** A prefix or an `.onnx` file on the class path, as in `resource("models/ssd")`. */
  def resource(prefix: String): ModelSource = {
    val path = present(prefix, "prefix").stripPrefix("/")
    val (folder, stem) = path.splitAt(path.lastIndexOf('/') + 1)
    val family = ModelPlace.familiesAmong(Seq(stem)).headOption.getOrElse(MxnetFamily(stem))
    of(family, ModelFolder.OnClassPath(folder), s"$path on the class path")
  }

  /** The contents of a symbol file and a params file. The arrays are not copied. */
  def bytes(symbolJson: Array[Byte], params: Array[Byte]): ModelSource = {
    val files = Map(
      symbolFile("model") -> present(symbolJson, "symbolJson"),
      paramsFile("model", 0) -> present(params, "params")
    )
    val name = "given as bytes"
    of(MxnetFamily("model", hasNumberedWeights = false), ModelFolder.InMemory(files, name), name)
  }

  /** The default model, from the user's cache. The first use downloads it: see [[Detr]]. */
  def detr(): ModelSource = of(NetworkFamily(), ModelFolder.Default(DefaultModel.Detector), "DETR")

  private[mxnet] def defaultClassifier: ModelSource =
    of(NetworkFamily(), ModelFolder.Default(DefaultModel.Classifier), "ResNet-50")

  private[mxnet] def defaultEmbedder: ModelSource =
    of(NetworkFamily(), ModelFolder.Default(DefaultModel.Embedder), "DINOv2")

  /** DETR from a folder that holds `config.json`, `model.safetensors` and perhaps `preprocessor_config.json`. */
  def detr(folder: Path): ModelSource =
    of(NetworkFamily(), ModelFolder.OnDisk(present(folder, "folder").toString), s"DETR in $folder")

  /** DETR from the contents of `config.json` and `model.safetensors`. The arrays are not copied. */
  def detr(configJson: Array[Byte], safetensors: Array[Byte]): ModelSource = fromFiles(
    "DETR",
    Map(
      ModelFileNames.Config -> present(configJson, "configJson"),
      ModelFileNames.Safetensors -> present(safetensors, "safetensors")
    )
  )

  /**
   * A model from the contents of its files, by their names, which tell its family.
   *
   * @param name what messages call the model
   */
  private[mxnet] def fromFiles(name: String, files: Map[String, Array[Byte]]): ModelSource = {
    def network = NetworkFamily(
      files.keys.find(_.endsWith(".safetensors")).getOrElse(ModelFileNames.Safetensors)
    )
    of(
      ModelPlace.familiesAmong(files.keys).headOption.getOrElse(network),
      ModelFolder.InMemory(files, name),
      name
    )
  }

  /** Why there is no model at a `location` on disk, if there is none. */
  private[mxnet] def absence(location: String): Option[String] =
    if (HubModel.isNamedBy(location) || ModelPlace.onDisk(location).isDefined) None
    else Some(ModelPlace.absence(location))

  private def of(family: ModelFamily, folder: ModelFolder, name: String) =
    new ModelSource(ModelPlace.Found(family, folder), name)

  private[mxnet] val SynsetFile: String = "synset.txt"
  private[mxnet] val PreprocessorFile: String = "preprocessor_config.json"
  private val SymbolSuffix = "-symbol.json"

  private[infer] def synsetBeside(prefix: String): Path =
    Path.of(symbolFile(prefix)).resolveSibling(SynsetFile)

  private[mxnet] def symbolFile(prefix: String): String = prefix + SymbolSuffix

  private[mxnet] def paramsFile(prefix: String, epoch: Int): String =
    "%s-%04d.params".formatLocal(Locale.ROOT, prefix, epoch)

  private[infer] def stemOf(symbolFile: String): String = symbolFile.stripSuffix(SymbolSuffix)

  private def present[A](value: A, name: String): A = {
    require(value != null, s"$name is null")
    value
  }
}
