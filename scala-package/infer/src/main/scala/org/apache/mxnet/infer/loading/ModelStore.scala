package org.apache.mxnet.infer.loading

import org.apache.mxnet.infer.{withTemporaries, ModelSource}
import org.apache.mxnet.infer.families.{ModelFamily, MxnetFamily, NetworkFamily, OnnxFamily}
import org.apache.mxnet.internal.jni.{ModelNatives, Native}

/** A file system that the engine cannot read. Its paths have slashes, and name models as those on disk do. */
private[mxnet] abstract class ModelStore {
  protected def isFile(path: String): Boolean

  /** The names in a folder, or `None` if there is no such folder. */
  protected def list(path: String): Option[Vector[String]]

  protected def read(path: String): Array[Byte]

  /** The paths of a model's files, by the names that `ModelSource.fromFiles` takes. `None` if nothing is there. */
  final def filesAt(location: String, epoch: Int): Option[Map[String, String]] =
    find(location).map { case (folder, family) =>
      val names = family.fileNames(epoch)
      val external = names.required.filter(ModelPlace.isOnnx).flatMap { file =>
        externalFiles(folder + file).map(ModelFileNames.beside(file, _))
      }
      val present = names.optional.filter(name => isFile(folder + name))
      (names.required ++ present ++ external).map(name => name -> (folder + name)).toMap
    }

  /** The model's folder, which is empty or ends in a slash, and the model in it. */
  private def find(location: String): Option[(String, ModelFamily)] = {
    val (parent, name) = location.splitAt(location.lastIndexOf('/') + 1)
    val stem = ModelSource.stemOf(name)
    if (isFile(ModelSource.symbolFile(parent + stem))) Some(parent -> MxnetFamily(stem))
    else if (isFile(location)) Some(ofFile(parent, name))
    else list(location).map(ofFolder(location.stripSuffix("/") + "/", _))
  }

  private def ofFile(folder: String, name: String): (String, ModelFamily) = {
    def isDescribed = Seq(ModelFileNames.Config, ModelSource.PreprocessorFile).exists(f => isFile(folder + f))
    if (name.endsWith(".safetensors")) folder -> NetworkFamily(name)
    else if (!ModelPlace.isOnnx(name)) throw ModelPlace.noModel(folder + name)
    else if (s"/$folder".endsWith("/onnx/") && !isDescribed)
      folder.stripSuffix("onnx/") -> OnnxFamily(s"onnx/$name")
    else folder -> OnnxFamily(name)
  }

  private def ofFolder(folder: String, names: Vector[String]): (String, ModelFamily) = {
    val config = Some(folder + ModelFileNames.Config).filter(isFile).map(read)
    folder -> ModelPlace.familyIn(folder, config, name => isFile(folder + name)) {
      ModelPlace.onlyFamilyAmong(folder, names)
    }
  }

  private def externalFiles(model: String): Vector[String] = {
    val content = read(model)
    withTemporaries {
      new ModelFile(
        Native.call(ModelNatives.parseOnnx(model, content, Array.empty, Array.empty))
      ).externalFiles
    }
  }
}
