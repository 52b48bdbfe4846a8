package org.apache.mxnet.spark

import java.io.FileNotFoundException

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.{FileSystem, Path}

import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.{Detr, ModelSource}
import org.apache.mxnet.infer.loading.ModelFileNames

/** Where the driver finds a model's files. */
private[spark] sealed abstract class ModelLocation extends Serializable {
  protected def folder: Path

  protected def names: ModelFileNames

  final def read(configuration: Configuration): ModelFiles = {
    val stated = folder
    // A path without a scheme may be meant for the cluster's file system or for the driver's disk.
    val onDriver = stated.toUri.getScheme == null &&
      !HadoopFiles.exists(HadoopFiles.child(stated, names.required.head), configuration)
    val place = if (onDriver) FileSystem.getLocal(configuration).makeQualified(stated) else stated
    def contents(name: String) =
      try HadoopFiles.read(HadoopFiles.child(place, name), configuration)
      catch {
        case failure: FileNotFoundException =>
          throw new MXNetError(s"cannot read the model $this: ${failure.getMessage}")
      }
    val present =
      names.optional.filter(name => HadoopFiles.exists(HadoopFiles.child(place, name), configuration))
    new ModelFiles(toString, (names.required ++ present).map(name => name -> contents(name)).toMap)
  }
}

private[spark] object ModelLocation {
  final case class Prefix(prefix: String, epoch: Int) extends ModelLocation {
    private def graph = new Path(ModelSource.symbolFile(prefix))

    protected def folder: Path = graph.getParent

    protected def names: ModelFileNames =
      ModelSource.checkpointFiles(graph.getName.stripSuffix(ModelSource.symbolFile("")), epoch)

    override def toString: String = prefix
  }

  /** `None` is the driver's cache, which the library fills on first use. */
  final case class DetrFolder(path: Option[String]) extends ModelLocation {
    protected def folder: Path = path.fold(new Path(Detr.download().toUri))(new Path(_))

    protected def names: ModelFileNames = ModelSource.detrFiles

    override def toString: String = "DETR" + path.fold("")(" in " + _)
  }
}
