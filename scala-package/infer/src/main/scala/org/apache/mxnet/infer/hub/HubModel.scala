package org.apache.mxnet.infer.hub

import java.net.URLDecoder
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.{Files, Path}

import org.apache.mxnet.infer.families.{ModelFamily, NetworkFamily, OnnxFamily}
import org.apache.mxnet.infer.loading.{ModelFileNames, ModelFolder, ModelPlace}
import org.apache.mxnet.infer.withTemporaries

/** A model on the hub. `path` is a file or a subfolder of the repository, or empty. */
private[mxnet] final case class HubModel(repository: String, revision: String, path: String) {

  /** Brings the model's files into the cache, and only those. */
  private[infer] def fetch(hub: Hub): ModelPlace.Found = {
    val snapshot = hub.snapshot(repository, revision)
    val (subfolder, family) = locate(snapshot)
    val names = family.fileNames(0)
    val main = names.required.map(name => snapshot.file(subfolder + name)).head
    names.optional.foreach(name => snapshot.optionalFile(subfolder + name))
    val root = names.required.head.split('/').foldLeft[Path](main)((inner, _) => inner.getParent)
    val folder = ModelFolder.OnDisk(root.toString)
    family match {
      case OnnxFamily(file) =>
        val external = withTemporaries(folder.onnx(file).externalFiles)
        external.foreach(name => snapshot.file(subfolder + ModelFileNames.beside(file, name)))
      case _ =>
    }
    ModelPlace.Found(family, folder)
  }

  /** The subfolder that holds the model's descriptions, which is empty or ends in a slash, and the model in it. */
  private def locate(snapshot: Snapshot): (String, ModelFamily) = {
    val (parent, name) = path.splitAt(path.lastIndexOf('/') + 1)
    def config(subfolder: String) = snapshot.optionalFile(subfolder + ModelFileNames.Config)
    if (name.endsWith(".safetensors")) (parent, NetworkFamily(name))
    else if (ModelPlace.isOnnx(name))
      if (parent.nonEmpty && config(parent).isEmpty) ("", OnnxFamily(path)) else (parent, OnnxFamily(name))
    else {
      val subfolder = if (path.isEmpty) "" else s"$path/"
      val has = (file: String) => snapshot.optionalFile(subfolder + file).isDefined
      (subfolder, ModelPlace.familyIn(toString, config(subfolder).map(Files.readAllBytes), has)(None))
    }
  }

  override def toString: String = HubModel.Scheme + Seq(repository, path).filter(_.nonEmpty).mkString("/")
}

private[mxnet] object HubModel {
  val Scheme: String = "hf://"

  private val Name = """[A-Za-z0-9_][\w.-]*/[A-Za-z0-9_][\w.-]*"""
  // As in the hub's own addresses, a slash in any other revision is written %2F.
  private val Address = s"$Scheme($Name)(?:@(refs/pr/[0-9]+|[^/@]+))?(?:/(.*?))?/?".r

  def isNamedBy(location: String): Boolean = location.startsWith(Scheme)

  def looksLikeName(location: String): Boolean = location.matches(Name) && !ModelPlace.isOnnx(location)

  def parse(location: String): HubModel = location match {
    case Address(repository, revision, path) =>
      val decoded = Option(revision).map(text => URLDecoder.decode(text.replace("+", "%2B"), UTF_8))
      HubModel(repository, decoded.getOrElse(HubFile.Main), Option(path).getOrElse(""))
    case _ =>
      throw new IllegalArgumentException(
        s"$location is not of the form ${Scheme}owner/name[@revision][/file]"
      )
  }
}
