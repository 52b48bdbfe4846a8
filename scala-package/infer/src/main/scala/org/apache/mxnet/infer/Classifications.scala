package org.apache.mxnet.infer

import scala.collection.immutable

import org.apache.mxnet.Compat.Converters._

/** One class that a photo may belong to. */
final case class Classification(label: String, classId: Int, score: Float)

/** The likeliest classes of one photo, best score first. They hold no native memory. */
@SerialVersionUID(1L)
final class Classifications private[infer] (found: Vector[Classification])
    extends immutable.IndexedSeq[Classification]
    with Serializable {
  def apply(index: Int): Classification = found(index)

  def length: Int = found.length

  /** The classes as an unmodifiable list, for Java. */
  def asList: java.util.List[Classification] = found.asJava
}
