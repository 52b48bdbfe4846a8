package org.apache.mxnet.infer.loading

import java.nio.file.{Files, Path}
import java.util.Locale

import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.ModelSource
import org.apache.mxnet.infer.families.{ModelFamily, MxnetFamily, NetworkFamily, OnnxFamily}
import org.apache.mxnet.infer.hub.{Hub, HubModel}
import org.apache.mxnet.internal.closing

/** Where a model is: in a known folder, or at a location that has yet to be looked at. */
private[infer] sealed abstract class ModelPlace extends Serializable {

  /** Its family and its files, once any that had to be downloaded are here. */
  def found: ModelPlace.Found
}

private[infer] object ModelPlace {
  @SerialVersionUID(1L)
  final case class Found(family: ModelFamily, folder: ModelFolder) extends ModelPlace {
    def found: Found = copy(folder = folder.fetched)
  }

  @SerialVersionUID(1L)
  final case class At(location: String) extends ModelPlace {
    def found: Found =
      if (HubModel.isNamedBy(location)) HubModel.parse(location).fetch(new Hub)
      else onDisk(location).getOrElse(throw new MXNetError(absence(location)))
  }

  /** Where the hub's repositories keep an ONNX export, in order of preference. */
  private val UsualOnnxFiles = Seq("onnx/model.onnx", "model.onnx")

  def isOnnx(name: String): Boolean = name.toLowerCase(Locale.ROOT).endsWith(".onnx")

  def ofPrefix(prefix: String): Found = {
    val graph = Path.of(ModelSource.symbolFile(prefix))
    Found(MxnetFamily(ModelSource.stemOf(graph.getFileName.toString)), folderOf(graph))
  }

  /** `None` if nothing is there. */
  def onDisk(location: String): Option[Found] = {
    val (prefix, path) = (ModelSource.stemOf(location), Path.of(location))
    if (Files.exists(Path.of(ModelSource.symbolFile(prefix)))) Some(ofPrefix(prefix))
    else if (Files.isDirectory(path)) Some(Found(familyOfFolder(path), ModelFolder.OnDisk(location)))
    else Some(path).filter(Files.exists(_)).map(ofFile)
  }

  def absence(location: String): String = {
    val looked =
      if (isOnnx(location)) s"$location: no such file"
      else
        s"${ModelSource.symbolFile(ModelSource.stemOf(location))}: no such file, and $location is no file or folder"
    val isLikeHubName = HubModel.looksLikeName(location) && !Files.exists(Path.of(location).getParent)
    if (isLikeHubName)
      s"$looked. If you mean a model on the Hugging Face hub, write ${HubModel.Scheme}$location"
    else looked
  }

  def noModel(file: String): MXNetError = new MXNetError(
    s"$file is no model: name a checkpoint's prefix, an .onnx file, a folder or an hf:// address"
  )

  def ofFile(file: Path): Found = {
    val (name, folder) = (file.getFileName.toString, file.toAbsolutePath.getParent)
    def isDescribed =
      Seq(ModelFileNames.Config, ModelSource.PreprocessorFile).exists(f => Files.exists(folder.resolve(f)))
    if (name.endsWith(".safetensors")) Found(NetworkFamily(name), folderOf(file))
    else if (!isOnnx(name)) throw noModel(file.toString)
    // In the hub's layout, the descriptions of an export lie one folder up.
    else if (folder.endsWith("onnx") && !isDescribed) Found(OnnxFamily(s"onnx/$name"), folderOf(folder))
    else Found(OnnxFamily(name), folderOf(file))
  }

  /**
   * The model of a folder in the hub's layout: safetensors if their architecture is built in, else an ONNX export.
   *
   * @param config its `config.json`
   * @param has whether it holds a file, which it may fetch to find that out
   * @param otherwise a model under another name
   */
  def familyIn(name: String, config: Option[Array[Byte]], has: String => Boolean)(
      otherwise: => Option[ModelFamily]
  ): ModelFamily = {
    val refusal = config.flatMap(NetworkFamily.refusal)
    val network = Some(NetworkFamily()).filter(_ =>
      config.isDefined && refusal.isEmpty && has(ModelFileNames.Safetensors)
    )
    network.orElse(UsualOnnxFiles.find(has).map(OnnxFamily(_))).orElse(otherwise).getOrElse {
      val usual =
        s"${ModelFileNames.Config} with ${ModelFileNames.Safetensors}, nor ${UsualOnnxFiles.mkString(" or ")}"
      throw new MXNetError(
        refusal.fold(s"$name holds neither $usual")(failure => s"$name: ${failure.getMessage}")
      )
    }
  }

  /** The families that these file names stand for by themselves. */
  def familiesAmong(names: Iterable[String]): Vector[ModelFamily] = names.toVector.sorted.collect {
    case name if ModelSource.stemOf(name) != name => MxnetFamily(ModelSource.stemOf(name))
    case name if isOnnx(name) => OnnxFamily(name)
  }

  /** The model of a folder that is not in the hub's layout, by the names in it. */
  def onlyFamilyAmong(folder: String, names: Seq[String]): Option[ModelFamily] = {
    val families = familiesAmong(names.filterNot(_.startsWith(".")))
    if (families.size > 1)
      throw new MXNetError(
        s"$folder holds several models; name one of ${families.map(_.fileNames(0).required.head).mkString(", ")}"
      )
    families.headOption
  }

  private def familyOfFolder(path: Path): ModelFamily = {
    val folder = ModelFolder.OnDisk(path.toString)
    familyIn(
      path.toString,
      folder.find(ModelFileNames.Config),
      name => Files.isRegularFile(path.resolve(name))
    ) {
      val names =
        folder.naming("")(closing(Files.list(path))(_.iterator.asScala.map(_.getFileName.toString).toVector))
      onlyFamilyAmong(path.toString, names)
    }
  }

  private def folderOf(file: Path) = ModelFolder.OnDisk(Option(file.getParent).fold("")(_.toString))
}
