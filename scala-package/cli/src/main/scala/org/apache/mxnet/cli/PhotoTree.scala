package org.apache.mxnet.cli

import java.io.File
import java.nio.file.{Files, Path}

/** The photos of a run, as a data set names them: by their paths below the deepest folder that holds all `places`. */
private[cli] final class PhotoTree(places: Seq[Path], val photos: Vector[FoundPhoto]) {
  lazy val root: Path = {
    val folders =
      places.map(_.toAbsolutePath.normalize).map(at => if (Files.isDirectory(at)) at else at.getParent)
    val first = folders.headOption.getOrElse(Path.of("").toAbsolutePath)
    Iterator
      .iterate(first)(_.getParent)
      .takeWhile(_ != null)
      .find(at => folders.forall(_.startsWith(at)))
      .getOrElse {
        throw new IllegalArgumentException("the photos of a data set must lie on one drive")
      }
  }

  def absolute(photo: FoundPhoto): Path =
    photo.file.fold(FileNames.path(photo.name))(_.path).toAbsolutePath.normalize

  def relative(photo: FoundPhoto): Path = root.relativize(absolute(photo))

  def nameOf(photo: FoundPhoto): String = FileNames.text(relative(photo)).replace(File.separatorChar, '/')
}
