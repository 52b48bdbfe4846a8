package org.apache.mxnet.spark

import java.io.FileNotFoundException

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.{FileSystem, Path}

import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.{Detr, Labels, ModelSource}

/** The contents of a model's files. */
private[spark] final class ModelFiles(
    val location: ModelLocation,
    val graph: Array[Byte],
    val weights: Array[Byte],
    val synset: Option[Array[Byte]]
) extends Serializable {
  def labels: Option[IndexedSeq[String]] =
    synset.map(Labels.parse(_, s"${ModelSource.SynsetFile} of $location"))
}

/** Where the driver finds a model's files. */
private[spark] sealed abstract class ModelLocation extends Serializable {
  protected def graphFile: Path

  protected def weightsFile: Path

  /** The same kind of model in another folder. */
  def movedTo(folder: Path): ModelLocation

  /** What the library opens, given the contents of the two files. */
  def source(graph: Array[Byte], weights: Array[Byte]): ModelSource

  final def read(configuration: Configuration): ModelFiles = {
    // A path without a scheme may be meant for the cluster's file system or for the driver's disk.
    val onDriver = graphFile.toUri.getScheme == null && !HadoopFiles.exists(graphFile, configuration)
    def placed(file: Path) = if (onDriver) FileSystem.getLocal(configuration).makeQualified(file) else file
    def contents(file: Path) =
      try HadoopFiles.locate(placed(file), configuration).read()
      catch {
        case failure: FileNotFoundException =>
          throw new MXNetError(s"cannot read the model $this: ${failure.getMessage}")
      }
    val synset = Some(synsetFile).filter(file => HadoopFiles.exists(placed(file), configuration))
    new ModelFiles(this, contents(graphFile), contents(weightsFile), synset.map(contents))
  }

  final def write(files: ModelFiles, configuration: Configuration): Unit = {
    HadoopFiles.write(graphFile, files.graph, configuration)
    HadoopFiles.write(weightsFile, files.weights, configuration)
    files.synset.foreach(HadoopFiles.write(synsetFile, _, configuration))
  }

  private def synsetFile = new Path(graphFile.getParent, ModelSource.SynsetFile)
}

private[spark] object ModelLocation {
  final case class Prefix(prefix: String, epoch: Int) extends ModelLocation {
    protected def graphFile: Path = new Path(ModelSource.symbolFile(prefix))

    protected def weightsFile: Path = new Path(ModelSource.paramsFile(prefix, epoch))

    def movedTo(folder: Path): ModelLocation = Prefix(new Path(folder, "model").toString, epoch)

    def source(graph: Array[Byte], weights: Array[Byte]): ModelSource = ModelSource.bytes(graph, weights)

    override def toString: String = prefix
  }

  /** `None` is the driver's cache, which the library fills on first use. */
  final case class DetrFolder(folder: Option[String]) extends ModelLocation {
    protected def graphFile: Path = file(Detr.ConfigFile)

    protected def weightsFile: Path = file(Detr.WeightsFile)

    def movedTo(folder: Path): ModelLocation = DetrFolder(Some(folder.toString))

    def source(graph: Array[Byte], weights: Array[Byte]): ModelSource = ModelSource.detr(graph, weights)

    override def toString: String = "DETR" + folder.fold("")(" in " + _)

    private def file(name: String) = new Path(folder.fold(new Path(Detr.download().toUri))(new Path(_)), name)
  }
}
