package org.apache.mxnet.spark

import org.apache.spark.ml.linalg.{SQLDataTypes, Vectors}
import org.apache.spark.sql.types.BinaryType

class ImageEmbeddingSuite extends SparkSpec {
  private lazy val model = ColourEmbedding.saveTo(tempDir())

  test("each photo gets an ML vector, and a bad one the reason") {
    val input = frame(BinaryType, Seq(ColourEmbedding.photo(10, 20, 30), Array[Byte](1, 2)))
    val scored = new ImageEmbedding().setModel(model).setErrorCol("error").transform(input)
    assertEquals(scored.schema("embedding").dataType, SQLDataTypes.VectorType)
    assertEquals(column(scored, "embedding"), Seq[Any](Vectors.dense(11, 22, 33), null))
    assertEquals(column(scored, "error").map(_ != null), Seq(false, true))
  }

  test("any layer can give the vector") {
    val input = frame(BinaryType, Seq(ColourEmbedding.photo(10, 20, 30)))
    val stage = new ImageEmbedding().setModel(model).setLayer("shifted")
    val planes = Array(11.0, 22.0, 33.0).flatMap(Seq.fill(16)(_))
    assertEquals(column(stage.transform(input), "embedding"), Seq[Any](Vectors.dense(planes)))
    assertRefused[IllegalArgumentException]("setLayer", "absent")(stage.setLayer("absent").transform(input))
  }

  test("a pipeline with LogisticRegression fits, saves, loads and scores") {
    ColourEmbedding.fitSaveLoadAndScore(spark, tempDir(), partitions = 1)
  }
}
