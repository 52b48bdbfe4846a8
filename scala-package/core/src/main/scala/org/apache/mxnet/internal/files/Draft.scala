package org.apache.mxnet.internal.files

import java.io.{BufferedOutputStream, IOException, OutputStream}
import java.nio.channels.{Channels, FileChannel}
import java.nio.file.{DirectoryIteratorException, Files, Path}
import java.nio.file.LinkOption.NOFOLLOW_LINKS
import java.nio.file.StandardCopyOption.ATOMIC_MOVE
import java.nio.file.StandardOpenOption.{CREATE_NEW, READ, WRITE}
import java.util.UUID

import scala.annotation.tailrec

import org.apache.mxnet.internal.closing

/**
 * A hidden file that takes its real name only once it is whole. Closing it before that deletes it.
 *
 * It is locked while it is open. The lock ends with the process, which is how [[Draft.removeAbandoned]] knows
 * the drafts that a killed process left. A file whose name extends a draft's is removed with it.
 */
private[mxnet] final class Draft private (val file: Path, val channel: FileChannel) extends AutoCloseable {
  def write(content: OutputStream => Unit): Unit = {
    val out = new BufferedOutputStream(Channels.newOutputStream(channel), 1 << 16)
    content(out)
    out.flush()
  }

  /** Takes the name `target`. A link of that name is never followed. */
  def commit(target: Path, replace: Boolean): Unit = {
    channel.force(true)
    if (replace) Files.move(file, target, ATOMIC_MOVE) else Files.move(file, target)
    Draft.syncFolderOf(target)
  }

  def close(): Unit =
    try Files.deleteIfExists(file)
    finally channel.close()
}

private[mxnet] object Draft {
  private val Name = """(\.remx-[\p{XDigit}.-]+\.part)(?:-.+)?""".r

  /**
   * Closing any channel to a file ends all of a process's locks on it, so we must never probe our own drafts.
   * The start time is the same in every class loader, and differs where containers reuse a process id.
   */
  private val OwnPrefix: String = {
    val process = ProcessHandle.current
    s".remx-${process.pid}.${process.info.startInstant.map[Long](_.toEpochMilli).orElse(0L)}."
  }

  @tailrec def in(folder: Path): Draft = {
    val file = folder.resolve(s"$OwnPrefix${UUID.randomUUID}.part")
    val draft = new Draft(file, FileChannel.open(file, CREATE_NEW, READ, WRITE))
    // Where there are no locks, no one can take the draft for abandoned either.
    ifPossible(draft.channel.lock())
    // Another process may have removed it just before it was locked.
    if (Files.exists(file)) draft
    else {
      draft.close()
      in(folder)
    }
  }

  /** Lets `fill` write a draft, which then replaces `target`. */
  def replace(target: Path)(fill: Draft => Unit): Unit = {
    val folder = Files.createDirectories(target.toAbsolutePath.getParent)
    removeAbandoned(folder)
    closing(in(folder)) { draft =>
      fill(draft)
      draft.commit(target, replace = true)
    }
  }

  def removeAbandoned(folder: Path): Unit = ifPossible {
    closing(Files.newDirectoryStream(folder, ".remx-*.part*"))(_.forEach { file =>
      file.getFileName.toString match {
        case Name(draft) if !draft.startsWith(OwnPrefix) =>
          ifPossible(removeUnlessLocked(file, folder.resolve(draft)))
        case _ =>
      }
    })
  }

  /** Makes a rename last. Not every system can sync a folder, and the file is whole either way. */
  def syncFolderOf(file: Path): Unit = ifPossible {
    closing(FileChannel.open(file.toAbsolutePath.getParent, READ))(_.force(true))
  }

  /** Two threads must not probe one draft at once. A literal is one object in all class loaders. */
  private def removeUnlessLocked(file: Path, draft: Path): Unit = "remx drafts".synchronized {
    if (Files.notExists(draft, NOFOLLOW_LINKS)) Files.deleteIfExists(file)
    else
      closing(FileChannel.open(draft, READ, WRITE, NOFOLLOW_LINKS)) { channel =>
        if (channel.tryLock() != null) Files.deleteIfExists(file)
      }
  }

  private def ifPossible(action: => Any): Unit =
    try action
    catch { case _: IOException | _: DirectoryIteratorException => }
}
