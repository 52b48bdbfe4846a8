package org.apache.mxnet.spark

import java.math.BigInteger
import java.security.MessageDigest

import org.apache.mxnet.infer.ModelSource

/**
 * The contents of a model's files.
 *
 * @param origin what messages call the model
 * @param contents by each file's path within the model's folder
 */
private[spark] final class ModelFiles(val origin: String, val contents: Map[String, Array[Byte]])
    extends Serializable {
  def source: ModelSource = ModelSource.fromFiles(origin, contents)

  def totalBytes: Long = contents.valuesIterator.map(_.length.toLong).sum

  def updated(name: String, content: Array[Byte]): ModelFiles =
    new ModelFiles(origin, contents.updated(name, content))
}

private[spark] object ModelFiles {
  def sha256(content: Array[Byte]): String =
    "%064x".format(new BigInteger(1, MessageDigest.getInstance("SHA-256").digest(content)))
}
