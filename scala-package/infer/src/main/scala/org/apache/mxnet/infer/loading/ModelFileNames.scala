package org.apache.mxnet.infer.loading

/** The files that make up a model, all in one folder. The `optional` ones count wherever they exist. */
private[mxnet] final case class ModelFileNames(required: Vector[String], optional: Vector[String])
