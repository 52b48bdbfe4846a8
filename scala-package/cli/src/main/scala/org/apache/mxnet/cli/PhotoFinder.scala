package org.apache.mxnet.cli

import java.io.{BufferedInputStream, IOException}
import java.net.URLConnection
import java.nio.file._
import java.nio.file.attribute.BasicFileAttributes
import java.util.{EnumSet, Locale}

import scala.util.Try

import org.apache.mxnet.infer.{closing, Photo}
import org.apache.mxnet.infer.loading.FileFailure

/** A photo to score. What cannot even be found has no file, and fails in its turn like any unreadable photo. */
private[cli] final case class FoundPhoto(photo: Photo, file: Option[Path])

private[cli] object PhotoFinder {
  private val Extensions = Set("jpg", "jpeg", "jpe", "jfif", "png", "gif", "bmp", "webp", "tif", "tiff")

  /** Formats that we cannot decode: they are reported, since the user surely means them as photos. */
  private val UnsupportedExtensions = Set("heic", "heif", "avif")

  /** The named file, or the photos in and below the named folder, by name. Leaves out the folder `skipped`. */
  def find(argument: String, skipped: Option[Path]): Seq[FoundPhoto] =
    try {
      val path = Path.of(argument)
      if (!Files.isDirectory(path)) Seq(found(path))
      else {
        val photos = walk(path, skipped)
        if (photos.isEmpty) Seq(missing(argument, "the folder holds no photos")) else photos
      }
    } catch {
      case failure: InvalidPathException =>
        Seq(
          missing(
            argument,
            s"${failure.getReason}; names with accents need a UTF-8 locale, as in LC_ALL=C.UTF-8"
          )
        )
    }

  def extensionOf(file: Path): String = {
    val name = file.getFileName.toString
    if (name.contains('.')) name.drop(name.lastIndexOf('.') + 1).toLowerCase(Locale.ROOT) else ""
  }

  private def found(file: Path) = FoundPhoto(Photo.file(file), Some(file))

  private def missing(name: String, reason: String) = FoundPhoto(Photo.unreadable(name, reason), None)

  private def walk(folder: Path, skipped: Option[Path]): Seq[FoundPhoto] = {
    val photos = Vector.newBuilder[FoundPhoto]
    def isHidden(path: Path) = path.getFileName.toString.startsWith(".")
    val visitor = new SimpleFileVisitor[Path] {
      override def preVisitDirectory(inner: Path, attributes: BasicFileAttributes): FileVisitResult =
        if (inner != folder && (isHidden(inner) || skipped.exists(Files.isSameFile(_, inner))))
          FileVisitResult.SKIP_SUBTREE
        else FileVisitResult.CONTINUE

      override def visitFile(file: Path, attributes: BasicFileAttributes): FileVisitResult = {
        if (!isHidden(file) && !attributes.isOther && isPhoto(file)) photos += found(file)
        FileVisitResult.CONTINUE
      }

      override def visitFileFailed(file: Path, failure: IOException): FileVisitResult = {
        if (!failure.isInstanceOf[FileSystemLoopException])
          photos += missing(file.toString, FileFailure.describe(failure))
        FileVisitResult.CONTINUE
      }
    }
    Files.walkFileTree(folder, EnumSet.of(FileVisitOption.FOLLOW_LINKS), Int.MaxValue, visitor)
    photos.result().sortBy(_.photo.name)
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
