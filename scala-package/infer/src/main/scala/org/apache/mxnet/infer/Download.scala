package org.apache.mxnet.infer

import java.io.{IOException, InputStream, OutputStream}
import java.math.BigInteger
import java.net.{HttpURLConnection, URI}
import java.nio.file.{Files, Path, StandardCopyOption}
import java.security.{DigestOutputStream, MessageDigest}
import java.util.UUID

import scala.annotation.tailrec

import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.loading.FileFailure

/** Fetches a file so that its name never holds anything but the whole, checked content. */
private[infer] object Download {
  private val TimeoutMillis = 60 * 1000
  private val MaxRedirects = 10

  /**
   * @param maxBytes a longer answer is cut off and refused
   * @param faultIn  given the finished file and its SHA-256, says what is wrong with it
   */
  final case class Expected(maxBytes: Long, faultIn: (Path, String) => Option[String])

  def exactly(bytes: Long, sha256: String): Expected = Expected(
    bytes,
    (file, digest) =>
      if (Files.size(file) != bytes) Some(s"it ended after ${Files.size(file)} of $bytes bytes")
      else if (digest != sha256) Some(s"its SHA-256 checksum is $digest, not $sha256")
      else None
  )

  /** Copies `source`, an `http`, `https` or `file` address, to `target`. */
  def fetch(source: URI, target: Path, expected: Expected): Unit = {
    // Each process writes its own file, so that several may download at once.
    val partial = target.resolveSibling(s".${target.getFileName}.${UUID.randomUUID}.part")
    try {
      Files.createDirectories(target.toAbsolutePath.getParent)
      val digest = MessageDigest.getInstance("SHA-256")
      closing(new DigestOutputStream(Files.newOutputStream(partial), digest)) { out =>
        partial.toFile.deleteOnExit()
        closing(open(source))(copy(_, out, target.getFileName.toString, expected.maxBytes))
      }
      val checksum = "%064x".format(new BigInteger(1, digest.digest()))
      expected.faultIn(partial, checksum).foreach(fault => throw new Refused(fault))
      Files.move(partial, target, StandardCopyOption.ATOMIC_MOVE)
    } catch {
      case failure: IOException =>
        val reason = failure match {
          case refused: Refused => refused.getMessage
          case _ => FileFailure.describe(failure)
        }
        throw new MXNetError(s"cannot download $source to $target: $reason")
    } finally partial.toFile.delete()
  }

  private final class Refused(reason: String) extends IOException(reason)

  private def open(source: URI): InputStream =
    if (source.getScheme == "file") Files.newInputStream(Path.of(source)) else get(source, MaxRedirects)

  /** Redirects are followed here, since `HttpURLConnection` will not go from http to https. */
  @tailrec private def get(address: URI, redirectsLeft: Int): InputStream = {
    if (!Set("http", "https")(address.getScheme))
      throw new Refused(s"$address is not an http or https address")
    val connection = address.toURL.openConnection().asInstanceOf[HttpURLConnection]
    connection.setConnectTimeout(TimeoutMillis)
    connection.setReadTimeout(TimeoutMillis)
    connection.setInstanceFollowRedirects(false)
    val status = connection.getResponseCode
    if (status == HttpURLConnection.HTTP_OK) connection.getInputStream
    else {
      val location = Option(connection.getHeaderField("Location")).filter(_ => status / 100 == 3)
      connection.disconnect()
      if (location.isEmpty) throw new Refused(s"the server answered with status $status")
      if (redirectsLeft == 0) throw new Refused(s"the server redirected more than $MaxRedirects times")
      get(address.resolve(location.get), redirectsLeft - 1)
    }
  }

  private def copy(in: InputStream, out: OutputStream, name: String, maxBytes: Long): Unit =
    closing(new ProgressBar(s"Downloading $name", maxBytes, bytes => s"${bytes / 1000000} MB")) { bar =>
      val buffer = new Array[Byte](1 << 16)
      var copied = 0L
      Iterator.continually(in.read(buffer)).takeWhile(_ >= 0).foreach { length =>
        copied += length
        if (copied > maxBytes) throw new Refused(s"it is longer than the $maxBytes bytes expected")
        out.write(buffer, 0, length)
        bar.update(copied)
      }
    }
}
