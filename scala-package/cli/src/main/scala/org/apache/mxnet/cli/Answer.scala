package org.apache.mxnet.cli

import com.google.gson.{JsonObject, JsonParser}
import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.infer.{Box, Classification, Detection}

/** What came of one photo. */
private[cli] sealed abstract class Answer {
  def table(image: String): Seq[String]

  protected def fields: Seq[(String, Any)]

  protected def numbers: Seq[Float]

  /** JSON cannot spell NaN or infinity, and neither is an answer. */
  final def printable(image: String): Answer =
    numbers
      .find(value => value.isNaN || value.isInfinite)
      .fold[Answer](this)(value => Answer.Failed(s"$image: the model's answer holds $value"))

  final def json(image: String): String = Json(("image" -> image) +: fields: _*).toString

  final def failure: Option[String] = this match {
    case Answer.Failed(reason) => Some(reason)
    case _ => None
  }
}

private[cli] object Answer {
  final case class Objects(width: Int, height: Int, found: Seq[Detection]) extends Answer {
    def table(image: String): Seq[String] =
      s"$image (${width}x$height): ${Table.counted(found.size, "object", "objects")}" +: scored(
        Seq("label", "score", "xmin", "ymin", "xmax", "ymax"),
        found.map(one => one.label -> (one.score +: corners(one.box)))
      )

    protected def fields: Seq[(String, Any)] = {
      val objects = found.map { one =>
        Json("label" -> one.label, "classId" -> one.classId, "score" -> one.score, "box" -> corners(one.box))
      }
      Seq("width" -> width, "height" -> height, "detections" -> objects)
    }

    protected def numbers: Seq[Float] = found.flatMap(one => one.score +: corners(one.box))
  }

  final case class Classes(found: Seq[Classification]) extends Answer {
    def table(image: String): Seq[String] =
      s"$image: ${Table.counted(found.size, "class", "classes")}" +:
        scored(Seq("label", "score"), found.map(one => one.label -> Seq(one.score)))

    protected def fields: Seq[(String, Any)] = Seq(
      "classes" -> found.map(one =>
        Json("label" -> one.label, "classId" -> one.classId, "score" -> one.score)
      )
    )

    protected def numbers: Seq[Float] = found.map(_.score)
  }

  final case class Embedding(values: Seq[Float]) extends Answer {
    def table(image: String): Seq[String] =
      Seq(s"$image: ${Table.counted(values.size, "value", "values")}", values.mkString("  ", " ", ""))

    protected def fields: Seq[(String, Any)] = Seq("embedding" -> values)

    protected def numbers: Seq[Float] = values
  }

  final case class Failed(reason: String) extends Answer {
    def table(image: String): Seq[String] = Nil

    protected def fields: Seq[(String, Any)] = Seq("error" -> reason)

    protected def numbers: Seq[Float] = Nil
  }

  /** The photo's name and its answer, from a line that `json` gave. */
  def parse(line: String): (String, Answer) = {
    val json = JsonParser.parseString(line).getAsJsonObject
    def objects(key: String) = json.getAsJsonArray(key).asScala.toVector.map(_.getAsJsonObject)
    def floats(owner: JsonObject, key: String) = owner.getAsJsonArray(key).asScala.toVector.map(_.getAsFloat)
    def classification(one: JsonObject) =
      Classification(one.get("label").getAsString, one.get("classId").getAsInt, one.get("score").getAsFloat)
    def detection(one: JsonObject) = {
      val (kind, edges) = (classification(one), floats(one, "box"))
      Detection(kind.label, kind.classId, kind.score, Box(edges(0), edges(1), edges(2), edges(3)))
    }
    val answer: Answer =
      if (json.has("error")) Failed(json.get("error").getAsString)
      else if (json.has("embedding")) Embedding(floats(json, "embedding"))
      else if (json.has("classes")) Classes(objects("classes").map(classification))
      else
        Objects(json.get("width").getAsInt, json.get("height").getAsInt, objects("detections").map(detection))
    json.get("image").getAsString -> answer
  }

  def corners(box: Box): Seq[Float] = Seq(box.xmin, box.ymin, box.xmax, box.ymax)

  private def scored(header: Seq[String], rows: Seq[(String, Seq[Float])]): Seq[String] = {
    val cells = rows.map(row => row._1 +: row._2.map(value => Table.decimal(value.toDouble, 3)))
    if (rows.isEmpty) Nil else Table.lines(header +: cells, textColumns = 1)
  }
}
