package org.apache.mxnet.spark

import java.io.FileNotFoundException

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.{FileSystem, LocalFileSystem, Path}
import org.apache.spark.sql.SparkSession

import org.apache.mxnet.infer.closing

/** Whole files on any Hadoop file system. */
private[spark] object HadoopFiles {
  val MaxArrayLength: Long = Int.MaxValue - 8L

  final class File(system: FileSystem, path: Path, val length: Long) {
    def read(): Array[Byte] = {
      require(length <= MaxArrayLength, s"the $length bytes of $path exceed the limit of $MaxArrayLength")
      val bytes = new Array[Byte](length.toInt)
      closing(system.open(path))(_.readFully(bytes))
      bytes
    }
  }

  /** What Spark's own sources see: the cluster's settings, and over them the session's. */
  def configuration(session: SparkSession): Configuration = {
    val configuration = new Configuration(session.sparkContext.hadoopConfiguration)
    for ((key, value) <- session.conf.getAll if value != null) configuration.set(key, value)
    configuration
  }

  def locate(path: Path, configuration: Configuration): File = {
    val system = systemOf(path, configuration)
    val status = system.getFileStatus(path)
    if (status.isDirectory) throw new FileNotFoundException(s"$path is a folder")
    new File(system, path, status.getLen)
  }

  def exists(path: Path, configuration: Configuration): Boolean = systemOf(path, configuration).exists(path)

  def write(path: Path, bytes: Array[Byte], configuration: Configuration): Unit =
    closing(systemOf(path, configuration).create(path))(_.write(bytes))

  /** Hadoop's checksums of local files go stale when another tool replaces one, and choke on a colon. */
  private def systemOf(path: Path, configuration: Configuration): FileSystem =
    path.getFileSystem(configuration) match {
      case local: LocalFileSystem => local.getRawFileSystem
      case other => other
    }
}
