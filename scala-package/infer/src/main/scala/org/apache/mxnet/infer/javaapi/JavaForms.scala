package org.apache.mxnet.infer.javaapi

import org.apache.mxnet
import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.javaapi.{Context, DataDesc, NDArray}

/** Converts between the collections of the Java API and those of the Scala API. */
private[javaapi] object JavaForms {
  def descs(wrappers: java.lang.Iterable[DataDesc]): Vector[mxnet.DataDesc] =
    wrappers.asScala.map(_.dataDesc).toVector

  def contexts(wrappers: java.lang.Iterable[Context]): Array[mxnet.Context] =
    wrappers.asScala.map(_.context).toArray

  def arrays(wrappers: java.lang.Iterable[NDArray]): Vector[mxnet.NDArray] =
    wrappers.asScala.map(_.nd).toVector

  /** A list that the caller may sort or change. */
  def listOf[A](items: Iterable[A]): java.util.List[A] = new java.util.ArrayList[A](items.asJavaCollection)
}
