package org.apache.mxnet.spark

import java.io.{FileNotFoundException, IOException}
import java.net.{URI, UnknownHostException}
import java.nio.file.AccessDeniedException
import java.util.concurrent.ConcurrentLinkedQueue

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.{FileStatus, FSDataInputStream, Path, RawLocalFileSystem}
import org.apache.hadoop.security.AccessControlException

/**
 * Local files under `probe://`. It records what is opened. Some file names act out faults, and so do some hosts,
 * with the exceptions that HDFS, S3A and the local file system throw.
 */
final class ProbeFileSystem extends RawLocalFileSystem {
  private var host: String = _

  override def initialize(uri: URI, configuration: Configuration): Unit = {
    host = uri.getHost
    if (host == "unresolved") throw new IllegalArgumentException(new UnknownHostException(host))
    super.initialize(uri, configuration)
  }

  override def getUri: URI = URI.create(s"probe://${Option(host).getOrElse("")}/")

  override def getScheme: String = "probe"

  override def getFileStatus(path: Path): FileStatus = host match {
    case "lost-bucket" => throw new FileNotFoundException("the bucket does not exist")
    case "expired-ticket" => throw new AccessControlException("Client cannot authenticate")
    case "wrong-key" if !path.isRoot => throw new AccessDeniedException("403 Forbidden")
    case _ => super.getFileStatus(path)
  }

  override def open(path: Path, bufferSize: Int): FSDataInputStream = {
    ProbeFileSystem.opened.add(path.toUri.getPath)
    if (host == "list-only" || path.getName == "forbidden") throw new AccessDeniedException("403 Forbidden")
    if (host == "no-descriptors") throw new FileNotFoundException(s"$path (Too many open files)")
    if (path.getName == "outage") throw new IOException("the store is down")
    if (path.getName == "stall") Thread.sleep(Long.MaxValue)
    super.open(path, bufferSize)
  }
}

object ProbeFileSystem {
  private val opened = new ConcurrentLinkedQueue[String]

  def timesOpened(file: String): Int = opened.toArray.count(_ == file)
}
