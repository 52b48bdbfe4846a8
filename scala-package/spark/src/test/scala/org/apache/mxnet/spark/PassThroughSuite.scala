package org.apache.mxnet.spark

import org.apache.spark.sql.{DataFrame, Row}
import org.apache.spark.sql.functions.{col, expr, udf}
import org.apache.spark.sql.types.{BinaryType, StringType}

import org.apache.mxnet.spark.TestSpark.photo

/** What a stage does to the columns that are none of its business: nothing. */
class PassThroughSuite extends SparkSpec {
  private val photos = (0 until 3).map(photo)

  /** Depends on `id`, so that the optimizer cannot fold the values away. */
  private def awkward: DataFrame = {
    val text = "cast(concat(x'61ff80c3', cast(string(id) AS binary)) AS string)"
    val day = "date_add(date'1582-10-07', id)"
    val time = "timestamp_micros(-12219724800000001L + id)"
    frame(BinaryType, photos).selectExpr(
      "*",
      s"$text AS text",
      s"$day AS day",
      s"$time AS time",
      s"array(named_struct('text', $text, 'days', map($text, $day))) AS nested"
    )
  }

  /** Each value as Spark stores it. */
  private def stored(frame: DataFrame): Seq[Row] = frame
    .selectExpr(
      "hex(text)",
      "unix_date(day)",
      "unix_micros(time)",
      "hex(nested[0].text)",
      "hex(map_keys(nested[0].days)[0])",
      "unix_date(map_values(nested[0].days)[0])"
    )
    .collect()
    .toSeq

  private def withAndWithoutCodegen(check: => Unit): Unit =
    for (enabled <- Seq("true", "false")) {
      spark.conf.set("spark.sql.codegen.wholeStage", enabled)
      try check
      finally spark.conf.set("spark.sql.codegen.wholeStage", "false")
    }

  test("strings that are not UTF-8, and days that the Julian calendar lacks, come out as they went in") {
    assertEquals(stored(awkward).head.toSeq.take(3), Seq[Any]("61FF80C330", -141435, -12219724800000001L))
    withAndWithoutCodegen(assertEquals(stored(detection.transform(awkward)), stored(awkward)))
  }

  test("collations stay, also on the input column") {
    assume(!spark.version.startsWith("3."), "collations came with Spark 4")
    val paths = frame(StringType, writeFiles(photos))
    val input =
      paths.selectExpr("content COLLATE UTF8_LCASE AS content", "array('Abc' COLLATE UNICODE_CI) AS tags")
    val scored = detection.transform(input)
    assertEquals(scored.schema.take(2), input.schema.toSeq)
    assertEquals(column(scored.filter("tags[0] = 'aBC'"), "detections"), expected(photos))
  }

  test("a query that uses part of a struct gets that part") {
    val input = frame(BinaryType, photos).selectExpr("content", "named_struct('a', id, 'b', id + 10) AS pair")
    withAndWithoutCodegen {
      val parts = detection.transform(input).select("pair.b", "detections.score").collect().toSeq
      assertEquals(parts, (10 to 12).map(Row(_, Seq(0.75f, 0.6f))))
    }
  }

  test("the result can be joined to itself, sorted, cut, cached and scored again") {
    val scored = detection.transform(frame(BinaryType, photos, 2))
    val joined = scored.as("a").join(scored.as("b"), expr("a.id = b.id + 1")).select("a.id", "b.detections")
    assertEquals(column(joined.orderBy("id").limit(1), "detections"), expected(photos.take(1)))
    assertEquals(scored.select(udf((id: Int) => id + 1).apply(col("id"))).distinct().count(), 3L)
    val twice = detection.setOutputCol("again").transform(scored).cache()
    try assertEquals(column(twice, "again"), expected(photos))
    finally twice.unpersist()
  }
}
