package org.apache.mxnet.cli

import scala.util.{Failure, Success, Try}

import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.{Box, Classifications, Detections}

/** What a command prints for one photo. */
private[cli] sealed abstract class PhotoReport[A] {
  def table(image: String, answer: A): Seq[String]

  protected def fields(answer: A): Seq[(String, Any)]

  protected def numbers(answer: A): Seq[Float]

  /** JSON cannot spell NaN or infinity, and neither is an answer. */
  final def printable(image: String, answer: A): Try[A] =
    numbers(answer).find(value => value.isNaN || value.isInfinite) match {
      case Some(value) => Failure(new MXNetError(s"$image: the model's answer holds $value"))
      case None => Success(answer)
    }

  final def json(image: String, result: Try[A]): String = {
    val rest = result.fold(reason => Seq("error" -> reason.getMessage), fields)
    Json(("image" -> image) +: rest: _*).toString
  }
}

private[cli] object PhotoReport {
  object OfDetections extends PhotoReport[Detections] {
    def table(image: String, detections: Detections): Seq[String] = {
      val heading = s"$image (${detections.width}x${detections.height})"
      val rows = detections.map(found => found.label -> (found.score +: corners(found.box)))
      s"$heading: ${counted(rows.size, "object", "objects")}" +:
        scored(Seq("label", "score", "xmin", "ymin", "xmax", "ymax"), rows)
    }

    protected def fields(detections: Detections): Seq[(String, Any)] = {
      val objects = detections.map { found =>
        import found._
        Json("label" -> label, "classId" -> classId, "score" -> score, "box" -> corners(box))
      }
      Seq("width" -> detections.width, "height" -> detections.height, "detections" -> objects)
    }

    protected def numbers(detections: Detections): Seq[Float] =
      detections.flatMap(found => found.score +: corners(found.box))

    private def corners(box: Box) = Seq(box.xmin, box.ymin, box.xmax, box.ymax)
  }

  object OfClasses extends PhotoReport[Classifications] {
    def table(image: String, classes: Classifications): Seq[String] =
      s"$image: ${counted(classes.size, "class", "classes")}" +:
        scored(Seq("label", "score"), classes.map(found => found.label -> Seq(found.score)))

    protected def fields(classes: Classifications): Seq[(String, Any)] = Seq(
      "classes" -> classes.map(c => Json("label" -> c.label, "classId" -> c.classId, "score" -> c.score))
    )

    protected def numbers(classes: Classifications): Seq[Float] = classes.map(_.score)
  }

  object OfEmbedding extends PhotoReport[Array[Float]] {
    def table(image: String, embedding: Array[Float]): Seq[String] =
      Seq(s"$image: ${counted(embedding.length, "value", "values")}", embedding.mkString("  ", " ", ""))

    protected def fields(embedding: Array[Float]): Seq[(String, Any)] = Seq("embedding" -> numbers(embedding))

    protected def numbers(embedding: Array[Float]): Seq[Float] = embedding.toSeq
  }

  private def counted(count: Int, one: String, many: String) = s"$count ${if (count == 1) one else many}"

  private def scored(header: Seq[String], rows: Seq[(String, Seq[Float])]): Seq[String] = {
    val cells = rows.map { case (label, values) => label +: values.map(v => Table.decimal(v.toDouble, 3)) }
    if (rows.isEmpty) Nil else Table.lines(header +: cells, textColumns = 1)
  }
}
