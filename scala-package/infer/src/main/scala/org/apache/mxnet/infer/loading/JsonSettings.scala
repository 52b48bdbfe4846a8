package org.apache.mxnet.infer.loading

import java.nio.charset.StandardCharsets.UTF_8

import org.apache.mxnet.MXNetError
import org.apache.mxnet.internal.jni.{ModelNatives, Native}

/** The values of a JSON object by their dotted paths. A null counts as absent, and a wrong type is refused. */
private[infer] final class JsonSettings private (values: Map[String, String], refuse: String => Nothing) {

  /** The keys of the outermost object whose values are neither null nor false. */
  def keysInUse: Set[String] =
    values.iterator.collect { case (path, value) if value != "false" => path.takeWhile(_ != '.') }.toSet

  /** The keys of the object at `path`. */
  def keysOf(path: String): Set[String] =
    values.keySet.filter(_.startsWith(s"$path.")).map(_.drop(path.length + 1))

  def has(path: String): Boolean = values.contains(path) || keysOf(path).nonEmpty

  def text(path: String): Option[String] = {
    if (keysOf(path).nonEmpty) refuse(s"$path is an object")
    values.get(path)
  }

  /** A list of texts, or an object whose keys count from 0. An empty one counts as absent. */
  def numberedTexts(path: String): Option[Vector[String]] = values.get(path) match {
    case Some(list) =>
      if (!JsonSettings.Text.replaceAllIn(list, "").matches("\\[,*\\]"))
        refuse(s"$path is not a list of texts")
      // The engine leaves a list as it is written, but decodes the values of an object.
      val fields =
        JsonSettings.Text.findAllIn(list).zipWithIndex.map { case (item, at) => s""""item.$at":$item""" }
      JsonSettings.parse(fields.mkString("{", ",", "}").getBytes(UTF_8), refuse).numberedTexts("item")
    case None =>
      val texts =
        Vector.tabulate(keysOf(path).size)(at => values.getOrElse(s"$path.$at", refuse(s"$path has no $at")))
      Some(texts).filter(_.nonEmpty)
  }

  def flag(path: String): Option[Boolean] = text(path).map {
    case "true" => true
    case "false" => false
    case other => refuse(s"$path is $other, not true or false")
  }

  /** A list of numbers. A lone number is a list of one. */
  def numbers(path: String): Option[Vector[Double]] = text(path).map { written =>
    written.stripPrefix("[").stripSuffix("]").split(",", -1).toVector.map { item =>
      if (item.matches(JsonSettings.Number)) item.toDouble else refuse(s"$path is $written, not a number")
    }
  }

  def number(path: String): Option[Double] = numbers(path).map {
    case Vector(only) => only
    case _ => refuse(s"$path is ${values(path)}, not one number")
  }
}

private[infer] object JsonSettings {
  private val Text = "\"(?:[^\"\\\\]++|\\\\.)*+\"".r
  private val Number = "-?\\d+(\\.\\d+)?([eE][-+]?\\d{1,2})?"

  def parse(json: Array[Byte], refuse: String => Nothing): JsonSettings = {
    val flat =
      try Native.call(ModelNatives.flattenJson(json))
      catch {
        case failure: MXNetError if failure.getClass == classOf[MXNetError] =>
          refuse(s"it is not a JSON object in UTF-8 (${failure.getMessage})")
      }
    new JsonSettings(flat.grouped(2).map(pair => pair(0) -> pair(1)).filter(_._2 != "null").toMap, refuse)
  }
}
