package org.apache.mxnet.infer

import java.beans.ConstructorProperties

import scala.beans.BeanProperty
import scala.collection.immutable

import org.apache.mxnet.Compat.Converters._

/** One class that a photo may belong to. It is a Java bean. */
final case class Classification @ConstructorProperties(Array("label", "classId", "score")) (
    @BeanProperty label: String,
    @BeanProperty classId: Int,
    @BeanProperty score: Float
)

/** The likeliest classes of one photo, best score first. They hold no native memory. */
@SerialVersionUID(1L)
final class Classifications private[infer] (found: Vector[Classification])
    extends immutable.IndexedSeq[Classification]
    with Serializable {
  def apply(index: Int): Classification = found(index)

  def length: Int = found.length

  /** The classes as an unmodifiable list, for Java. */
  def asList: java.util.List[Classification] = found.asJava

  /** [[asList]], by the name that libraries for beans look for. */
  def getClasses: java.util.List[Classification] = asList
}
