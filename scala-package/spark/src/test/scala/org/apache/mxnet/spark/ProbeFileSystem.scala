package org.apache.mxnet.spark

import java.io.IOException
import java.net.URI
import java.util.concurrent.ConcurrentLinkedQueue

import org.apache.hadoop.fs.{FSDataInputStream, Path, RawLocalFileSystem}

/** Local files under `probe://`. It records what is opened, and two file names act out faults. */
final class ProbeFileSystem extends RawLocalFileSystem {
  override def getUri: URI = URI.create("probe:///")

  override def getScheme: String = "probe"

  override def open(path: Path, bufferSize: Int): FSDataInputStream = {
    ProbeFileSystem.opened.add(path.toUri.getPath)
    if (path.getName == "outage") throw new IOException("the store is down")
    if (path.getName == "stall") Thread.sleep(Long.MaxValue)
    super.open(path, bufferSize)
  }
}

object ProbeFileSystem {
  private val opened = new ConcurrentLinkedQueue[String]

  def timesOpened(file: String): Int = opened.toArray.count(_ == file)
}
