package org.apache.mxnet.infer.hub

import java.io.IOException
import java.nio.channels.FileChannel
import java.nio.charset.StandardCharsets.US_ASCII
import java.nio.file.{Files, Path}
import java.nio.file.StandardCopyOption.ATOMIC_MOVE
import java.nio.file.StandardOpenOption.{CREATE, READ, WRITE}
import java.time.{Duration, Instant}

import scala.util.Try

import org.apache.mxnet.internal.closing
import org.apache.mxnet.internal.files.Draft

/**
 * One repository's part of the cache that we share with `huggingface_hub`:
 * {{{
 * models--OWNER--NAME/blobs/ETAG               the content
 *                     snapshots/COMMIT/FILE    a link to it
 *                     refs/REVISION            the commit
 *                     .no_exist/COMMIT/FILE    says that there is no such file
 *                     .etags/COMMIT/FILE       ours alone: the blob's name, for where the snapshot has no link
 * .locks/models--OWNER--NAME/ETAG.lock
 * }}}
 * Methods that take a file take it at a commit.
 */
private[hub] final class RepositoryCache(root: Path, repository: String) {
  import RepositoryCache._

  private val folder = root.resolve("models--" + repository.replace("/", "--"))

  def commitOf(revision: String): Option[String] =
    if (HubFile.isCommit(revision)) Some(revision)
    else Try(Files.readString(ref(revision)).trim).toOption.filter(HubFile.isCommit)

  /** A cache that cannot be written still serves what it has. */
  def recordCommit(revision: String, commit: String): Unit =
    if (!commitOf(revision).contains(commit))
      Try(record(ref(revision), commit))

  def hasSnapshot(commit: String): Boolean = Files.isDirectory(folder.resolve("snapshots").resolve(commit))

  def isKnownAbsent(file: HubFile): Boolean = Files.isRegularFile(place(".no_exist", file))

  def recordAbsent(file: HubFile): Unit = Try(Files.createFile(withFolder(place(".no_exist", file))))

  /** Whether the file is there, whole or not. */
  def has(file: HubFile): Boolean = Files.isRegularFile(pointer(file))

  /** The file, if it is there and whole. Unless `expected` says what that means, its blob's name does. */
  def find(file: HubFile, expected: Option[Blob]): Option[Path] = {
    val path = pointer(file)
    lazy val named = etagOf(file).map(Blob(_, None))
    // Another client may have finished what a killed process of ours began.
    Some(path).filter(_ => has(file) && expected.orElse(named).forall(_.isIn(path))).map { whole =>
      expected.orElse(named).foreach(blob => Try(Files.deleteIfExists(partOf(blob))))
      whole
    }
  }

  /** Adds or repairs the file. `complete` gets what an earlier attempt left, and must make it `blob`. */
  def store(file: HubFile, blob: Blob)(complete: FileChannel => Unit): Path = locked(blob) {
    find(file, Some(blob)).getOrElse {
      val (content, part) = (withFolder(folder.resolve("blobs").resolve(blob.etag)), partOf(blob))
      removeStaleParts(part)
      if (!blob.isIn(content)) {
        try
          closing(FileChannel.open(part, CREATE, READ, WRITE)) { channel =>
            complete(channel)
            channel.force(true)
          }
        catch {
          case failure: Exception =>
            if (part.toFile.length == 0) Files.deleteIfExists(part)
            throw failure
        }
        Files.move(part, content, ATOMIC_MOVE)
        Draft.syncFolderOf(content)
      }
      record(place(".etags", file), blob.etag)
      link(withFolder(pointer(file)), content)
    }
  }

  private def etagOf(file: HubFile): Option[String] =
    Try(Files.readSymbolicLink(pointer(file)).getFileName.toString)
      .orElse(Try(Files.readString(place(".etags", file))))
      .toOption

  private def record(file: Path, text: String): Unit =
    Draft.replace(file)(_.write(_.write(text.getBytes(US_ASCII))))

  /** Windows lets few users make symbolic links. Where there are no hard ones either, the snapshot holds the file. */
  private def link(pointer: Path, content: Path): Path = {
    val relative = pointer.getParent.relativize(content)
    if (!Try(Files.readSymbolicLink(pointer)).toOption.contains(relative)) {
      Files.deleteIfExists(pointer)
      // Python's client may have made it meanwhile, and Wine reports links that it did not make.
      Try(Files.createSymbolicLink(pointer, relative))
      if (Files.notExists(pointer)) Try(Files.createLink(pointer, content))
      if (Files.notExists(pointer)) Files.move(content, pointer, ATOMIC_MOVE)
    }
    pointer
  }

  /** A file lock keeps out other processes only. An interned string is one monitor for all class loaders. */
  private def locked[A](blob: Blob)(work: => A): A = {
    val locks = Files.createDirectories(root.resolve(".locks").resolve(folder.getFileName)).toRealPath()
    val file = locks.resolve(s"${blob.etag}.lock")
    file.toString.intern.synchronized {
      closing(FileChannel.open(file, CREATE, WRITE)) { channel =>
        // Some network file systems have no locks. The checksum still keeps a wrong file out.
        try channel.lock()
        catch { case _: IOException if channel.isOpen => }
        work
      }
    }
  }

  /** Parts of revisions that no one has come back for. */
  private def removeStaleParts(wanted: Path): Unit = Try {
    val limit = Instant.now.minus(Duration.ofDays(1))
    closing(Files.newDirectoryStream(wanted.getParent, s"*$PartSuffix"))(_.forEach { part =>
      if (part != wanted && Files.getLastModifiedTime(part).toInstant.isBefore(limit)) Files.delete(part)
    })
  }

  private def partOf(blob: Blob) = folder.resolve("blobs").resolve(blob.etag + PartSuffix)

  private def ref(revision: String) = folder.resolve("refs").resolve(revision)

  private def pointer(file: HubFile) = place("snapshots", file)

  private def place(kind: String, file: HubFile) =
    folder.resolve(kind).resolve(file.revision).resolve(file.name)

  private def withFolder(file: Path): Path = {
    Files.createDirectories(file.getParent)
    file
  }
}

private object RepositoryCache {

  /** Not Python's name: on Linux its `flock` and the JVM's `fcntl` locks do not see each other. */
  private val PartSuffix = ".remx.incomplete"
}
