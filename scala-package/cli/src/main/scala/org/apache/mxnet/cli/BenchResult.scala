package org.apache.mxnet.cli

import com.google.gson.JsonParser
import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.DataDesc
import org.apache.mxnet.cli.Table.decimal

/** One step of a model's plan, which may stand for several fused operators. */
private[cli] final case class LayerTime(name: String, operator: String, shapes: String, millis: Double)

private[cli] object LayerTime {

  /** Each layer's median over several of the engine's profiles. */
  def mediansOf(profiles: Seq[String]): Seq[LayerTime] =
    profiles
      .map(JsonParser.parseString(_).getAsJsonArray.asScala.toVector.map(_.getAsJsonObject))
      .transpose
      .map { runs =>
        def text(key: String) = runs.head.get(key).getAsString
        LayerTime(
          text("name"),
          text("operator"),
          text("shapes"),
          BenchResult.median(runs.map(_.get("ms").getAsDouble))
        )
      }
}

/** @param firstAnswerMillis from the start of opening the model to the end of its first call */
private[cli] final case class BenchResult(
    inputs: Seq[DataDesc],
    threads: Int,
    callers: Int,
    openMillis: Double,
    firstAnswerMillis: Double,
    callMillis: Seq[Double],
    callsPerSecond: Double,
    layers: Seq[LayerTime],
    layersToList: Int
) {
  private val medianMillis = BenchResult.median(callMillis)
  private val slowest = layers.sortWith(_.millis > _.millis).take(layersToList)

  def json: String = Json(
    "inputs" -> Json(inputs.map(desc => desc.name -> desc.shape.toVector): _*),
    "threads" -> threads,
    "callers" -> callers,
    "open_ms" -> openMillis,
    "first_answer_ms" -> firstAnswerMillis,
    "median_ms" -> medianMillis,
    "min_ms" -> callMillis.reduce(_ min _),
    "calls" -> callMillis.size,
    "calls_per_second" -> callsPerSecond,
    "layers" -> slowest.map { layer =>
      Json("name" -> layer.name, "operator" -> layer.operator, "shapes" -> layer.shapes, "ms" -> layer.millis)
    }
  ).toString

  def table: Seq[String] = {
    val summary = Seq(
      Seq("inputs", inputs.map(desc => s"${desc.name} ${desc.shape}").mkString(", ")),
      Seq("threads", s"$threads for each of $callers callers"),
      Seq("open", s"${decimal(openMillis, 1)} ms"),
      Seq("open and first answer", s"${decimal(firstAnswerMillis, 1)} ms"),
      Seq("median latency", s"${decimal(medianMillis, 3)} ms over ${callMillis.size} calls"),
      Seq("throughput", s"${decimal(callsPerSecond, 1)} calls a second")
    )
    Table.lines(summary, textColumns = 2) ++ (if (layers.isEmpty) Nil else byOperator ++ byLayer)
  }

  private def byOperator: Seq[String] = {
    val groups = layers.groupBy(_.operator).toVector.map { case (operator, group) =>
      (operator, group.size, group.map(_.millis).sum)
    }
    val rows = groups.sortWith(_._3 > _._3).map { case (operator, count, millis) =>
      Seq(operator, count.toString) ++ timeAndShare(millis)
    }
    "" +: Table.lines(Seq("operator", "layers", "ms", "share") +: rows, textColumns = 1)
  }

  private def byLayer: Seq[String] = {
    val rows =
      slowest.map(layer => Seq(layer.name, layer.operator, layer.shapes) ++ timeAndShare(layer.millis))
    "" +: Table.lines(Seq("slowest layers", "operator", "shapes", "ms", "share") +: rows, textColumns = 3)
  }

  private def timeAndShare(millis: Double) =
    Seq(decimal(millis, 3), decimal(100 * millis / layers.map(_.millis).sum, 1) + "%")
}

private[cli] object BenchResult {
  def median(values: Seq[Double]): Double = {
    val sorted = values.sortWith(_ < _)
    (sorted((sorted.size - 1) / 2) + sorted(sorted.size / 2)) / 2
  }
}
