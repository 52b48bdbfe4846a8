package org.apache.mxnet.internal.data

import java.nio.file.{Files, Path, Paths}
import java.util.Locale

import scala.collection.mutable
import scala.util.Try

import org.apache.mxnet.{DataIter, DType, MXNetError, Shape}
import org.slf4j.LoggerFactory

/** An iterator's parameters, as text. It notes which of them have been read. */
private[mxnet] final class Options(owner: String, values: Map[String, String]) {
  private val read = mutable.Set.empty[String]

  def text(key: String): Option[String] = {
    read += key
    values.get(key).flatMap(Option(_)).filter(value => value.nonEmpty && value != "None")
  }

  def int(key: String, default: Option[Int], least: Int = Int.MinValue): Int = {
    val expected = if (least == Int.MinValue) "an integer" else s"an integer of $least or more"
    parsed(key, expected)(text => Some(text.toInt).filter(_ >= least)).orElse(default).getOrElse(missing(key))
  }

  def number(key: String): Option[Float] =
    parsed(key, "a number")(text => Some(text.toFloat).filterNot(_.isNaN))

  def number(key: String, default: Float): Float = number(key).getOrElse(default)

  def flag(key: String, default: Boolean): Boolean = parsed(key, "true or false") { text =>
    Map("1" -> true, "true" -> true, "0" -> false, "false" -> false).get(text.toLowerCase(Locale.ROOT))
  }.getOrElse(default)

  def shape(key: String, default: Option[Shape] = None): Shape = parsed(key, "a shape such as (3,28,28)") {
    text =>
      val extents = text.replaceAll("^[(\\[]|[)\\]]$", "").trim.split(',').map(_.trim.stripSuffix("L").toInt)
      Some(Shape(extents.toVector)).filter(_ => extents.nonEmpty && extents.forall(_ > 0))
  }.orElse(default).getOrElse(missing(key))

  def dtype: Option[DType.DType] =
    parsed("dtype", "a dtype such as float32")(text =>
      DType.values.find(each => each.id >= 0 && each.toString == text)
    )

  /** A file or folder that exists. */
  def path(key: String, default: Option[String] = None): Path = {
    val path = Paths.get(text(key).orElse(default).getOrElse(missing(key)))
    check(Files.exists(path), s"$key is $path, which does not exist")
    path
  }

  /** Those of `count` examples that belong to this one of `num_parts` readers. */
  def part(count: Int): Range = {
    val (parts, index) = (int("num_parts", Some(1), least = 1), int("part_index", Some(0), least = 0))
    check(index < parts, s"part_index is $index, but num_parts is $parts")
    val range = (count.toLong * index / parts).toInt until (count.toLong * (index + 1) / parts).toInt
    check(
      range.nonEmpty,
      if (count == 0) "there is no example" else s"part $index of $count examples is empty"
    )
    range
  }

  def check(condition: Boolean, problem: => String): Unit =
    if (!condition) throw new MXNetError(s"$owner: $problem")

  /** For parameters that only tuned MXNet's own machinery. */
  def ignore(keys: String*): Unit = read ++= keys

  def warnOfUnread(): Unit = {
    val unread = values.keySet.filterNot(read).toVector.sorted
    if (unread.nonEmpty)
      LoggerFactory.getLogger(classOf[DataIter]).warn(s"$owner ignores ${unread.mkString(", ")}")
  }

  private def parsed[A](key: String, expected: String)(parse: String => Option[A]): Option[A] =
    text(key).map { text =>
      Try(parse(text.trim)).toOption.flatten
        .getOrElse(throw new MXNetError(s"$owner: $key is '$text', not $expected"))
    }

  private def missing(key: String): Nothing = throw new MXNetError(s"$owner needs the parameter $key")
}
