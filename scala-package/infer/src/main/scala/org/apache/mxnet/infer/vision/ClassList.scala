package org.apache.mxnet.infer.vision

import org.apache.mxnet.infer.CallOptions

/**
 * The classes of an open model. Without names, a class's label is its number.
 *
 * @param shown how many there are, if the model's outputs show it
 */
private[infer] final class ClassList(model: String, own: Option[ClassNames], shown: Option[Long]) {
  val label: Int => String = own.fold[Int => String](_.toString)(_.labeller(model, shown))
  val names: Option[IndexedSeq[String]] = own.map(_.names)

  private val count = names.map(_.size).orElse(shown.map(_.toInt))

  /** Empty if the model neither names nor counts its classes. */
  lazy val labels: IndexedSeq[String] = names.getOrElse(Vector.tabulate(count.getOrElse(0))(label))

  /** Some lists give several classes one label. */
  private lazy val idsByLabel = labels.indices.groupBy(labels)

  /** Whether a call with these options wants a class. */
  def filter(options: CallOptions): Int => Boolean = {
    import options.values
    for (classes <- count; id <- values.classIds if id >= classes)
      throw new IllegalArgumentException(
        s"the model $model has no class $id: its ids are 0 to ${classes - 1}"
      )
    val wanted = (values.classIds ++ values.labels.flatMap(idsOf)).toSet
    if (wanted.isEmpty) _ => true else wanted
  }

  private def idsOf(name: String): Seq[Int] =
    if (count.isEmpty && name.matches("[0-9]{1,9}")) Seq(name.toInt)
    else idsByLabel.getOrElse(name, throw new IllegalArgumentException(unknown(name)))

  private def unknown(name: String): String = {
    val hint = names.fold("its classes have only numbers") { all =>
      val similar = all.filter(_.regionMatches(true, 0, name, 0, name.length))
      (similar ++ all).distinct.take(5).mkString("its labels include '", "', '", "'")
    }
    s"the model $model has no class '$name': $hint"
  }
}
