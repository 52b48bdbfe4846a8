package org.apache.mxnet.spark

import java.io.FileNotFoundException

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.{FileSystem, LocalFileSystem, Path}
import org.apache.mxnet.internal.closing
import org.apache.spark.sql.SparkSession

/** Whole files on any Hadoop file system. */
private[spark] object HadoopFiles {
  val MaxArrayLength: Long = Int.MaxValue - 8L

  /** What Spark's own sources see: the cluster's settings, and over them the session's. */
  def configuration(session: SparkSession): Configuration = {
    val configuration = new Configuration(session.sparkContext.hadoopConfiguration)
    for ((key, value) <- session.conf.getAll if value != null) configuration.set(key, value)
    configuration
  }

  def read(path: Path, configuration: Configuration): Array[Byte] = {
    val system = systemOf(path, configuration)
    val status = system.getFileStatus(path)
    if (status.isDirectory) throw new FileNotFoundException(s"$path is a folder")
    read(system, path, status.getLen)
  }

  def read(system: FileSystem, path: Path, length: Long): Array[Byte] = {
    require(length <= MaxArrayLength, s"the $length bytes of $path exceed the limit of $MaxArrayLength")
    val bytes = new Array[Byte](length.toInt)
    closing(system.open(path))(_.readFully(bytes))
    bytes
  }

  /** Hadoop would take what comes before a colon in `name` for a scheme. */
  def child(folder: Path, name: String): Path = new Path(folder, new Path(null, null, s"./$name"))

  def exists(path: Path, configuration: Configuration): Boolean = systemOf(path, configuration).exists(path)

  def write(path: Path, bytes: Array[Byte], configuration: Configuration): Unit =
    closing(systemOf(path, configuration).create(path))(_.write(bytes))

  /** Hadoop's checksums of local files go stale when another tool replaces one, and choke on a colon. */
  def systemOf(path: Path, configuration: Configuration): FileSystem =
    path.getFileSystem(configuration) match {
      case local: LocalFileSystem => local.getRawFileSystem
      case other => other
    }
}
