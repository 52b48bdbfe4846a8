package org.apache.mxnet.infer

import java.time.Duration

import scala.annotation.varargs

import org.apache.mxnet.Compat.Converters._

/**
 * Which answers one call keeps, and how long it may take. What is not set here is as the model was opened.
 *
 * An immutable, serializable value: each `with` method returns a changed copy. A call refuses an option that cannot
 * apply to its model.
 * {{{
 * new CallOptions().withClasses("person", "car").withTopK(10).withTimeout(Duration.ofSeconds(2))
 * }}}
 */
@SerialVersionUID(1L)
final class CallOptions private (private[infer] val values: CallOptions.Values) extends Serializable {

  /** The model's own settings, and no timeout. */
  def this() = this(CallOptions.Values())

  /** Drops answers that score less. It may be lower than the threshold that the model was opened with. */
  def withThreshold(threshold: Double): CallOptions =
    new CallOptions(values.copy(threshold = Some(CallOptions.checkedThreshold(threshold))))

  /** Keeps only the best `count` answers among the chosen classes. */
  def withTopK(count: Int): CallOptions =
    new CallOptions(values.copy(topK = Some(CallOptions.checkedTopK(count))))

  /** Keeps only the classes with exactly these labels, and those of `withClassIds`. Scores stay as they are. */
  @varargs def withClasses(labels: String*): CallOptions = {
    require(labels.nonEmpty, "withClasses names no class")
    require(!labels.contains(null), "withClasses has a null label")
    new CallOptions(values.copy(labels = labels.toVector))
  }

  /** The same for Java's collections. */
  def withClasses(labels: java.lang.Iterable[String]): CallOptions = withClasses(labels.asScala.toVector: _*)

  /** Keeps only the classes with these ids, and those of `withClasses`. */
  @varargs def withClassIds(ids: Int*): CallOptions = {
    require(ids.nonEmpty, "withClassIds names no class")
    require(ids.min >= 0, s"a class id must not be negative, but is ${ids.min}")
    new CallOptions(values.copy(classIds = ids.toVector))
  }

  /** The same for Java's collections. */
  def withClassIds(ids: java.lang.Iterable[Integer]): CallOptions = {
    require(!ids.asScala.exists(_ == null), "withClassIds has a null id")
    withClassIds(ids.asScala.toVector.map(_.intValue): _*)
  }

  /**
   * Ends the call with a [[CallTimeoutException]] once it has taken this long, whether it runs or waits. For many
   * photos, it limits them all together.
   */
  def withTimeout(timeout: Duration): CallOptions = {
    require(
      timeout != null && !timeout.isNegative && !timeout.isZero,
      s"the timeout must be positive, but is $timeout"
    )
    new CallOptions(values.copy(timeout = Some(timeout)))
  }

  /** For a model without classes. */
  private[infer] def requireOnlyTimeout(user: String): Unit = require(
    values.copy(timeout = None) == CallOptions.Values(),
    s"withThreshold, withTopK, withClasses and withClassIds cannot apply to $user"
  )

  override def equals(other: Any): Boolean = other match {
    case that: CallOptions => values == that.values
    case _ => false
  }

  override def hashCode: Int = values.hashCode

  override def toString: String = {
    import values._
    val described = Seq(
      threshold.map(least => s"threshold $least"),
      topK.map(count => s"top $count"),
      Some(labels ++ classIds.map(_.toString)).filter(_.nonEmpty).map(_.mkString("classes ", ",", "")),
      timeout.map(limit => s"timeout $limit")
    )
    described.flatten.mkString("CallOptions(", "; ", ")")
  }
}

private[infer] object CallOptions {
  val Defaults: CallOptions = new CallOptions()

  @SerialVersionUID(1L)
  final case class Values(
      threshold: Option[Float] = None,
      topK: Option[Int] = None,
      labels: Vector[String] = Vector.empty,
      classIds: Vector[Int] = Vector.empty,
      timeout: Option[Duration] = None
  )

  def checkedThreshold(threshold: Double): Float = {
    require(0 <= threshold && threshold <= 1, s"the threshold must lie between 0 and 1, but is $threshold")
    threshold.toFloat
  }

  def checkedTopK(count: Int): Int = {
    require(count >= 1, s"topK must be at least 1, but is $count")
    count
  }
}
