package org.apache.mxnet.infer.loading

/** The files that make up a model, all in one folder. The `optional` ones count wherever they exist. */
private[mxnet] final case class ModelFileNames(required: Vector[String], optional: Vector[String])

private[mxnet] object ModelFileNames {
  val Config: String = "config.json"
  val Safetensors: String = "model.safetensors"

  /** The name of `file`, which lies in the same subfolder as `neighbour`. */
  def beside(neighbour: String, file: String): String = neighbour.take(neighbour.lastIndexOf('/') + 1) + file
}
