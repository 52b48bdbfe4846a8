package org.apache.mxnet.infer.loading

import java.nio.file.{Files, Path}

import org.apache.mxnet.MXNetError

/** The engine's rule for an ONNX model's external data, for those who copy the files and do not open them. */
private[infer] object ExternalData {

  /** A link may lead only to where the model's own files are kept. */
  def requireKeptWith(model: Path, data: Path): Unit = if (Files.exists(data)) {
    val (folder, real) = (model.toAbsolutePath.getParent.toRealPath(), data.toRealPath())
    val isKept = (folder +: hubBlobFolders(folder)).exists(real.startsWith(_)) ||
      real.getParent == model.toRealPath().getParent
    if (!isKept)
      throw new MXNetError(s"the external data $data is a link that leads out of the model's folder")
  }

  /** In the hub's cache, a snapshot's files are links to the repository's blobs or the whole cache's. */
  private def hubBlobFolders(folder: Path): Vector[Path] =
    Iterator
      .iterate(folder)(_.getParent)
      .takeWhile(_.getNameCount > 1)
      .find(path => path.endsWith("snapshots") && path.getParent.getFileName.toString.startsWith("models--"))
      .toVector
      .flatMap(snapshots => Vector(snapshots, snapshots.getParent).map(_.resolveSibling("blobs")))
}
