package org.apache.mxnet.infer.hub

import java.nio.ByteBuffer
import java.nio.channels.FileChannel
import java.nio.charset.StandardCharsets.US_ASCII
import java.nio.file.{Files, Path}
import java.security.MessageDigest

import org.apache.mxnet.internal.closing

/**
 * What a file must hold.
 *
 * @param etag the hub's name for the content: the SHA-256 of a large file, or Git's SHA-1 of a small one. A
 *             mirror's may be no checksum at all
 */
private[mxnet] final case class Blob(etag: String, size: Option[Long]) {
  def isIn(file: Path): Boolean =
    Files.isRegularFile(file) && closing(FileChannel.open(file))(faultIn(_).isEmpty)

  private[hub] def faultIn(content: FileChannel): Option[String] = {
    val length = content.size
    def hashesTo(algorithm: String, header: String = "") = etag == checksum(content, algorithm, header)
    def isGenuine =
      if (etag.matches("[0-9a-f]{64}")) hashesTo("SHA-256")
      // Artifact stores that mirror the hub give the plain SHA-1.
      else if (etag.matches("[0-9a-f]{40}"))
        hashesTo("SHA-1", s"blob $length${0.toChar}") || hashesTo("SHA-1")
      else true
    size.filter(_ != length).map(expected => s"it has $length bytes, not $expected").orElse {
      if (isGenuine) None else Some(s"its checksum is not $etag")
    }
  }

  private def checksum(content: FileChannel, algorithm: String, header: String): String = {
    val digest = MessageDigest.getInstance(algorithm)
    digest.update(header.getBytes(US_ASCII))
    val buffer = ByteBuffer.allocate(1 << 16)
    content.position(0)
    while (content.read(buffer.clear()) >= 0) digest.update(buffer.flip())
    digest.digest().map("%02x".format(_)).mkString
  }
}
