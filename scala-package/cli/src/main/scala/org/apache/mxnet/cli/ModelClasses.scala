package org.apache.mxnet.cli

import java.text.Normalizer
import java.util.Locale

/** Finds a model's classes by the names that users and data sets give them. Without labels, they are numbers. */
private[cli] final class ModelClasses(val labels: Option[IndexedSeq[String]]) {
  import ModelClasses._

  private lazy val exactly = index(Seq(_))
  private lazy val loosely = index(label => Seq(plain(label)))
  private lazy val bySynonym = index(synonyms)

  /** The classes of the closest spelling. Some lists give several classes one name. */
  def idsOf(name: String): Seq[Int] =
    if (labels.isEmpty) number(name).toList
    else exactly.get(name).orElse(loosely.get(plain(name))).orElse(bySynonym.get(plain(name))).getOrElse(Nil)

  /** The classes that a name or number in `--classes` stands for. */
  def chosenBy(name: String): Seq[Int] = {
    val named = idsOf(name)
    val ids = if (named.nonEmpty) named else number(name).filter(id => labels.forall(id < _.size)).toList
    require(ids.nonEmpty, s"--classes: the model has no class '$name'. $hint")
    ids
  }

  /** For each class, the position of the category of its name. Those that are `used` come first, and must not clash. */
  def categoriesAmong(categories: IndexedSeq[String], used: Set[Int]): Map[Int, Int] =
    if (labels.contains(categories)) categories.indices.map(id => id -> id).toMap
    else {
      val claims = for (at <- categories.indices; id <- idsOf(categories(at))) yield id -> at
      require(claims.nonEmpty, s"the model has none of the categories ${some(categories)}. $hint")
      claims.groupBy(_._1).map { case (id, own) =>
        val rivals = own.map(_._2).filter(used)
        require(
          rivals.size < 2,
          s"the categories ${some(rivals.map(categories))} are all the model's class $id: rename or merge them"
        )
        id -> rivals.headOption.getOrElse(own.head._2)
      }
    }

  def hint: String =
    labels.fold("Its classes have only numbers")(names => s"Its classes are ${some(names)}") +
      "; --labels gives them other names"

  private def index(keys: String => Seq[String]): Map[String, Seq[Int]] = {
    val pairs = labels.toVector.flatMap(_.zipWithIndex).flatMap(label => keys(label._1).map(_ -> label._2))
    pairs.distinct.groupBy(_._1).map(group => group._1 -> group._2.map(_._2))
  }
}

private[cli] object ModelClasses {
  private val Listed = 8

  def some(names: Seq[String]): String =
    names.take(Listed).mkString("'", "', '", "'") +
      (if (names.size > Listed) s" and ${names.size - Listed} more" else "")

  private def number(name: String): Option[Int] =
    Some(name.strip).filter(_.matches("[0-9]{1,9}")).map(_.toInt)

  private def plain(name: String): String =
    Normalizer
      .normalize(name, Normalizer.Form.NFKC)
      .toLowerCase(Locale.ROOT)
      .replaceAll("[\\s_-]+", " ")
      .strip

  /** ImageNet's labels run like `n01440764 tench, Tinca tinca`. */
  private def synonyms(label: String): Seq[String] =
    label.replaceFirst("^(n[0-9]{8}) ", "$1,").split(',').toList.map(plain)
}
