package org.apache.mxnet.spark

import java.awt.Color
import java.nio.file.{Files, Path}

import org.apache.spark.ml.{Pipeline, PipelineModel, PipelineStage}
import org.apache.spark.ml.classification.LogisticRegression
import org.apache.spark.sql.{DataFrame, SparkSession}
import org.apache.spark.sql.functions.col
import org.apache.spark.sql.types.BinaryType

import org.apache.mxnet.infer.OnnxModels._
import org.apache.mxnet.infer.TestModels

/** An ONNX model in the hub's layout, with external data. It gives a photo's mean colour plus (1, 2, 3). */
object ColourEmbedding extends munit.Assertions {
  def saveTo(folder: Path): String = {
    save(folder.resolve("onnx/model.onnx"))(
      input("pixel_values", Seq(-1, 3, 4, 4)),
      external("shift", "weights/shift.data", 1, 3, 1, 1),
      node("Add pixel_values shift -> shifted"),
      node("GlobalAveragePool shifted -> pooled"),
      node("Flatten pooled -> pooler_output"),
      output("pooler_output", Seq(-1, 3))
    )
    Files.write(
      Files.createDirectory(folder.resolve("onnx/weights")).resolve("shift.data"),
      bytesOf(Seq(1, 2, 3))
    )
    Files.writeString(
      folder.resolve("preprocessor_config.json"),
      """{"size": {"height": 4, "width": 4}, "do_rescale": false, "do_normalize": false}"""
    )
    folder.toString
  }

  def photo(red: Int, green: Int, blue: Int): Array[Byte] =
    TestModels.encode(TestModels.flat(new Color(red, green, blue)))

  /**
   * Learns to tell reddish photos from bluish ones, saves the pipeline, and deletes the model's weights.
   *
   * @return what the loaded pipeline makes of other photos, which has been checked
   */
  def fitSaveLoadAndScore(spark: SparkSession, folder: Path, partitions: Int): DataFrame = {
    def labelled(green: Int) = {
      val photos =
        (0 until 40).map(n => if (n % 2 == 0) photo(150 + n, green, 2 * n) else photo(n, green, 150 + n))
      TestSpark.numbered(spark, photos, BinaryType, partitions).withColumn("label", col("id") % 2.0)
    }
    val embedding = new ImageEmbedding().setModel(saveTo(folder.resolve("model")))
    val learner = new LogisticRegression().setFeaturesCol("embedding").setMaxIter(3)
    val saved = folder.resolve("pipeline").toString
    new Pipeline().setStages(Array[PipelineStage](embedding, learner)).fit(labelled(green = 10)).save(saved)
    Files.delete(folder.resolve("model/onnx/weights/shift.data"))
    val scored = PipelineModel.load(saved).transform(labelled(green = 20))
    assertEquals(scored.select("prediction").collect().toSeq.map(_.getDouble(0)), (0 until 40).map(_ % 2.0))
    scored
  }
}
