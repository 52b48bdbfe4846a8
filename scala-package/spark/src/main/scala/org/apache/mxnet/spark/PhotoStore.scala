package org.apache.mxnet.spark

import java.io.{FileNotFoundException, IOException}
import java.nio.file.{AccessDeniedException, Files}

import scala.util.{Failure, Success, Try}

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs._
import org.apache.hadoop.security.AccessControlException

import org.apache.mxnet.infer.Photo
import org.apache.mxnet.internal.closing

/**
 * Fetches photos by path, and tells a fault of the file from a fault of its store.
 *
 * An exception's type does not settle that: a lost bucket is "not found" too, and bad credentials are "denied"
 * too. So a file is blamed only on evidence that the store works. Any other failure is thrown, so that Spark tries
 * the task again and no good photo is written off.
 */
private[spark] object PhotoStore {

  /** A file passes through a heap that other tasks share, so a stray video must not fill it. */
  private val MaxFileBytes = math.min(Runtime.getRuntime.maxMemory / 8, HadoopFiles.MaxArrayLength)

  /** How many of a folder's other files are tried before its store is blamed. */
  private val Witnesses = 16

  /** `reserve` is told the file's length before it is read. */
  def fetch(text: String, configuration: Configuration, reserve: Long => Unit): Photo =
    Try(parse(text)) match {
      case Failure(failure) => Photo.unreadable(text, s"not a path (${failure.getMessage})")
      case Success(path) =>
        val system = HadoopFiles.systemOf(path, configuration)
        read(system, path, reserve).fold(Photo.unreadable(text, _), Photo.encoded(_, text))
    }

  private def parse(text: String): Path = {
    require(!text.contains('\u0000'), "it holds a NUL")
    new Path(text)
  }

  private def read(system: FileSystem, path: Path, reserve: Long => Unit): Either[String, Array[Byte]] =
    try {
      val status = system.getFileStatus(path)
      if (status.isDirectory) Left("it is a folder")
      else if (status.getLen > MaxFileBytes)
        Left(s"its ${status.getLen} bytes exceed the limit of $MaxFileBytes")
      else {
        reserve(status.getLen)
        Right(HadoopFiles.read(system, path, status.getLen))
      }
    } catch {
      case failure: ChecksumException => Left(failure.getMessage)
      case failure: Exception if isRefusal(failure) =>
        val file = system.makeQualified(path)
        val saysMissing = failure.isInstanceOf[FileNotFoundException] || isBelowFile(failure)
        if ((saysMissing && isMissing(system, file)) || isRefusedAlone(system, file)) Left(failure.getMessage)
        else
          throw new IOException(
            s"cannot read $path, and nothing shows that its store works: check the credentials, and that the " +
              s"executors reach the store ($failure)",
            failure
          )
    }

  /** What a store says of a missing file, a forbidden one, or a name that it does not allow. */
  private def isRefusal(failure: Exception): Boolean = failure match {
    case _: FileNotFoundException | _: IllegalArgumentException => true
    case _ => isDenial(failure) || isBelowFile(failure)
  }

  private def isDenial(failure: Exception): Boolean = failure match {
    case _: AccessControlException | _: AccessDeniedException | _: PathAccessDeniedException => true
    case _ => false
  }

  /** HDFS puts this one inside a denial. */
  private def isBelowFile(failure: Exception): Boolean =
    failure.isInstanceOf[ParentNotDirectoryException] ||
      String.valueOf(failure.getMessage).contains("(is not a directory)")

  /** Whether the store has something above the file, and not the file. Object stores keep no empty folders. */
  private def isMissing(system: FileSystem, file: Path): Boolean = {
    def exists(path: Path) =
      try system.exists(path)
      catch { case failure: IOException if isBelowFile(failure) => false }
    val ancestry = Iterator.iterate(file)(_.getParent).takeWhile(_ != null).toVector
    // Credentials may be good for a file's folder and for nothing above it.
    val nearest = ancestry.indexWhere { path =>
      try exists(path)
      catch { case failure: IOException if isDenial(failure) && path != file => true }
    }
    nearest > 0 && (system match {
      // Hadoop takes any failure of a local `stat` for absence, even that of a network mount.
      case local: RawLocalFileSystem =>
        local.pathToFile(ancestry(nearest)).isFile || Files.notExists(
          local.pathToFile(ancestry(nearest - 1)).toPath
        )
      case _ => true
    })
  }

  /** Whether another file of its folder opens, and this one then still does not. */
  private def isRefusedAlone(system: FileSystem, file: Path): Boolean = {
    def unlessRefused(check: => Boolean) =
      try check
      catch { case failure: Exception if isRefusal(failure) => false }
    // Some stores ask for nothing until the first read.
    def opens(path: Path) = unlessRefused(closing(system.open(path)) { stream => stream.read(); true })
    unlessRefused(neighbours(system, file).take(Witnesses).exists(opens)) && !opens(file)
  }

  private def neighbours(system: FileSystem, file: Path): Iterator[Path] = {
    val listing = system.listStatusIterator(Option(file.getParent).getOrElse(file))
    val entries = Iterator.continually(listing).takeWhile(_.hasNext).map(_.next())
    entries.filter(_.isFile).map(_.getPath).filter(_.getName != file.getName)
  }
}
