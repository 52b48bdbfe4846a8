package org.apache.mxnet.cli

import java.io.{BufferedInputStream, IOException}
import java.net.URLConnection
import java.nio.file._
import java.nio.file.attribute.BasicFileAttributes
import java.util.{EnumSet, Locale}

import scala.util.Try

import org.apache.mxnet.infer.Photo
import org.apache.mxnet.infer.loading.FileFailure
import org.apache.mxnet.internal.closing

/** @param relative its path below the folder that was named, or else its name */
private[cli] final case class PhotoFile(path: Path, relative: Path)

/** A photo to score. What cannot even be found has no file, and fails in its turn like any unreadable photo. */
private[cli] final case class FoundPhoto(photo: Photo, file: Option[PhotoFile]) {
  def name: String = photo.name
}

private[cli] object PhotoFinder {
  private val Extensions = Set("jpg", "jpeg", "jpe", "jfif", "png", "gif", "bmp", "webp", "tif", "tiff")

  /** Formats that we cannot decode: they are reported, since the user surely means them as photos. */
  private val UnsupportedExtensions = Set("heic", "heif", "avif")

  /** The named file, or the photos in and below the named folder, by name, without the folders that it `skips`. */
  def find(path: Path, skips: Path => Boolean): Seq[FoundPhoto] =
    if (!Files.isDirectory(path)) Seq(found(path, path.getFileName))
    else {
      val photos = walk(path, skips)
      if (photos.isEmpty) Seq(missing(path, "the folder holds no photos")) else photos
    }

  def extensionOf(file: Path): String = {
    val name = file.getFileName.toString
    if (name.contains('.')) name.drop(name.lastIndexOf('.') + 1).toLowerCase(Locale.ROOT) else ""
  }

  private def found(file: Path, relative: Path) =
    FoundPhoto(Photo.file(file, FileNames.text(file)), Some(PhotoFile(file, relative)))

  private def missing(path: Path, reason: String) =
    FoundPhoto(Photo.unreadable(FileNames.text(path), reason), None)

  private def walk(folder: Path, skips: Path => Boolean): Seq[FoundPhoto] = {
    val photos = Vector.newBuilder[FoundPhoto]
    def isHidden(path: Path) = path.getFileName.toString.startsWith(".")
    val visitor = new SimpleFileVisitor[Path] {
      override def preVisitDirectory(inner: Path, attributes: BasicFileAttributes): FileVisitResult =
        if (inner != folder && (isHidden(inner) || skips(inner)))
          FileVisitResult.SKIP_SUBTREE
        else FileVisitResult.CONTINUE

      override def visitFile(file: Path, attributes: BasicFileAttributes): FileVisitResult = {
        if (!isHidden(file) && !attributes.isOther && isPhoto(file))
          photos += found(file, folder.relativize(file))
        FileVisitResult.CONTINUE
      }

      override def visitFileFailed(file: Path, failure: IOException): FileVisitResult = {
        if (!failure.isInstanceOf[FileSystemLoopException])
          photos += missing(file, FileFailure.describe(failure))
        FileVisitResult.CONTINUE
      }
    }
    Files.walkFileTree(folder, EnumSet.of(FileVisitOption.FOLLOW_LINKS), Int.MaxValue, visitor)
    photos.result().sortBy(_.name)
  }

  private def isPhoto(file: Path): Boolean = {
    def contentType = Try {
      closing(new BufferedInputStream(Files.newInputStream(file)))(URLConnection.guessContentTypeFromStream)
    }
    val extension = extensionOf(file)
    Extensions(extension) || UnsupportedExtensions(extension) ||
    contentType.toOption.flatMap(Option(_)).exists(kind => Extensions(kind.stripPrefix("image/")))
  }
}
