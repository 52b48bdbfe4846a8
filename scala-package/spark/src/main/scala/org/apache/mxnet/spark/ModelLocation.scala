package org.apache.mxnet.spark

import java.io.FileNotFoundException

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.{FileStatus, Path}

import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.ModelSource
import org.apache.mxnet.infer.hub.HubModel
import org.apache.mxnet.infer.loading.ModelStore

/** Where the driver finds a model's files. */
private[spark] sealed abstract class ModelLocation extends Serializable {

  /** The model's files, by their names in its folder. */
  protected def find(configuration: Configuration): Map[String, Path]

  final def read(configuration: Configuration): ModelFiles =
    try {
      val files = find(configuration)
      for (file <- files.values) requireShippable(file, configuration)
      new ModelFiles(
        toString,
        files.map { case (name, file) => name -> HadoopFiles.read(file, configuration) }
      )
    } catch {
      case failure: FileNotFoundException =>
        throw new MXNetError(s"cannot read the model $this: ${failure.getMessage}")
    }

  private def requireShippable(file: Path, configuration: Configuration): Unit = {
    val length = HadoopFiles.systemOf(file, configuration).getFileStatus(file).getLen
    require(
      length <= HadoopFiles.MaxArrayLength,
      s"$file has $length bytes, but Spark can ship no file of 2 GiB or more. An ONNX model of any size will do " +
        "once its weights are in smaller files: save it with all_tensors_to_one_file=False"
    )
  }
}

private[spark] object ModelLocation {

  /** A location that `ModelSource.at` takes, or the like of it on a Hadoop file system. */
  final case class At(location: String, epoch: Int) extends ModelLocation {
    protected def find(configuration: Configuration): Map[String, Path] = {
      def onDriver(place: String) = filesOf(ModelSource.at(place), epoch)
      // With the suffix, even a prefix that ends in a slash comes through Hadoop's parser whole.
      lazy val graph = new Path(ModelSource.symbolFile(location))
      def hasScheme = graph.toUri.getScheme != null
      if (HubModel.isNamedBy(location)) onDriver(location)
      else if (graph.getFileSystem(configuration).getUri.getScheme == "file")
        onDriver(graph.toUri.getPath.stripSuffix(ModelSource.symbolFile("")))
      else
        new HadoopStore(configuration).filesAt(location, epoch) match {
          case Some(files) => files.map { case (name, path) => name -> new Path(path) }
          // A path without a scheme may be meant for the cluster's file system or for the driver's disk.
          case None if !hasScheme => onDriver(location)
          case None => throw new FileNotFoundException(s"there is no such file or folder, and no $graph")
        }
    }

    override def toString: String = location
  }

  /** One of the library's default models, which it fetches into the driver's cache. */
  final case class Default(source: ModelSource) extends ModelLocation {
    protected def find(configuration: Configuration): Map[String, Path] = filesOf(source, 0)

    override def toString: String = source.toString
  }

  private def filesOf(source: ModelSource, epoch: Int): Map[String, Path] =
    source.filesOnDisk(epoch).map { case (name, file) => name -> new Path(file.toUri) }

  private final class HadoopStore(configuration: Configuration) extends ModelStore {
    protected def isFile(path: String): Boolean = status(new Path(path)).exists(_.isFile)

    protected def list(path: String): Option[Vector[String]] =
      Some(new Path(path)).filter(status(_).exists(_.isDirectory)).map { folder =>
        HadoopFiles.systemOf(folder, configuration).listStatus(folder).toVector.map(_.getPath.getName)
      }

    protected def read(path: String): Array[Byte] = HadoopFiles.read(new Path(path), configuration)

    private def status(path: Path): Option[FileStatus] =
      try Some(HadoopFiles.systemOf(path, configuration).getFileStatus(path))
      catch { case _: FileNotFoundException => None }
  }
}
