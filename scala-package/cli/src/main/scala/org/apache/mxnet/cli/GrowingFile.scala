package org.apache.mxnet.cli

import java.io.{BufferedInputStream, ByteArrayOutputStream, IOException}
import java.nio.ByteBuffer
import java.nio.channels.{Channels, FileChannel}
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.Path
import java.nio.file.StandardOpenOption.{CREATE, READ, WRITE}
import java.util.Arrays

/** A text file that is first read as far as an earlier run got, and then written on from there, with no buffer. */
private[cli] final class GrowingFile(file: Path) extends AutoCloseable {
  private val channel = FileChannel.open(file, CREATE, READ, WRITE)
  private val earlier = new BufferedInputStream(Channels.newInputStream(channel), 1 << 16)
  private var bytesRead = 0L
  private var bytesKept = 0L
  private var isWriting = false

  /** False if another process has the file. Some file systems have no locks. */
  def claim(): Boolean =
    try channel.tryLock() != null
    catch { case _: IOException => true }

  /** The next line, unless it lacks its end. */
  def readLine(): Option[String] = {
    val line = new ByteArrayOutputStream
    var next = earlier.read()
    while (next >= 0 && next != '\n') {
      line.write(next)
      next = earlier.read()
    }
    if (next < 0) None
    else {
      bytesRead += line.size + 1
      Some(line.toString(UTF_8))
    }
  }

  def keepWhatWasRead(): Unit = bytesKept = bytesRead

  /** Drops all that was not kept. */
  def startWriting(): Unit = if (!isWriting) {
    channel.truncate(bytesKept).position(bytesKept)
    isWriting = true
  }

  /** Until writing has started, this checks that the file holds `text` next, and adds only what it lacks. */
  def print(text: String): Unit = {
    val bytes = text.getBytes(UTF_8)
    val present = if (isWriting) Array.emptyByteArray else earlier.readNBytes(bytes.length)
    require(Arrays.equals(present, 0, present.length, bytes, 0, present.length), GrowingFile.changed(file))
    bytesKept += present.length
    if (present.length < bytes.length) {
      startWriting()
      val rest = ByteBuffer.wrap(bytes, present.length, bytes.length - present.length)
      try while (rest.hasRemaining) channel.write(rest)
      catch {
        case cause: IOException => throw new IOException(s"${FileNames.text(file)}: ${cause.getMessage}")
      }
    }
  }

  def sync(): Unit = channel.force(false)

  def close(): Unit = channel.close()
}

private[cli] object GrowingFile {
  def changed(file: Path): String =
    s"cannot resume ${FileNames.text(file)}: it has changed since remx wrote it. ${RecordedOutput.StartAgain}"
}
