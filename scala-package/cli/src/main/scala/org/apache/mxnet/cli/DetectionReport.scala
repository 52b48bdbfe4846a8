package org.apache.mxnet.cli

import scala.util.{Failure, Success, Try}

import org.apache.mxnet.infer.{Box, Detections}

/** What `detect` prints for one photo. */
private[cli] object DetectionReport {
  def json(image: String, result: Try[Detections]): String = {
    val line = result match {
      case Failure(reason) => Json("image" -> image, "error" -> reason.getMessage)
      case Success(detections) =>
        val objects = detections.map { found =>
          Json(
            "label" -> found.label,
            "classId" -> found.classId,
            "score" -> found.score,
            "box" -> corners(found.box)
          )
        }
        Json(
          "image" -> image,
          "width" -> detections.width,
          "height" -> detections.height,
          "detections" -> objects
        )
    }
    line.toString
  }

  def table(image: String, detections: Detections): Seq[String] = {
    val count = if (detections.size == 1) "1 object" else s"${detections.size} objects"
    val rows = detections.map { found =>
      found.label +: (found.score +: corners(found.box)).map(value => Table.decimal(value.toDouble, 3))
    }
    val header = Seq("label", "score", "xmin", "ymin", "xmax", "ymax")
    val body = if (rows.isEmpty) Nil else Table.lines(header +: rows, textColumns = 1)
    s"$image (${detections.width}x${detections.height}): $count" +: body
  }

  private def corners(box: Box) = Seq(box.xmin, box.ymin, box.xmax, box.ymax)
}
