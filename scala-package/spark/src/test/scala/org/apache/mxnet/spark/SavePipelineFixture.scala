package org.apache.mxnet.spark

import java.awt.{Color, Rectangle}
import java.nio.file.{Files, Path}

import org.apache.mxnet.internal.closing
import org.apache.spark.ml.{Pipeline, Transformer}
import org.apache.spark.sql.Row
import org.apache.spark.sql.types.StructType

import org.apache.mxnet.{Shape, Symbol}
import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.infer.TestModels
import org.apache.mxnet.infer.TestModels.{array, op, Colours}

/**
 * Made `src/test/resources/format-1`, the folder given as its argument: a saved pipeline, and the rows that it gave.
 * It runs only on release 0.1.0, since its stages lean on everything that release assumed of a model.
 */
object SavePipelineFixture {
  private val models = Path.of("models")
  private val WithSpares = Colours ++ Seq("spare", "unused")

  def main(args: Array[String]): Unit = {
    val target = Path.of(args(0))
    val spark = TestSpark.builder("local[1]").getOrCreate()
    try {
      val input = spark.createDataFrame(
        photos.zipWithIndex.map { case (photo, id) => Row(id, photo, Seq(id + 0.5f, 2f)) }.asJava,
        StructType.fromDDL("id INT, content BINARY, features ARRAY<FLOAT>")
      )
      val pipeline = new Pipeline().setStages((detectors ++ classifiers :+ tensors).toArray).fit(input)
      pipeline.save(target.resolve("pipeline").toString)
      Files.write(target.resolve("rows.json"), pipeline.transform(input).toJSON.collectAsList())
      closing(Files.walk(target))(_.filter(_.toString.endsWith(".crc")).forEach(Files.delete(_)))
    } finally spark.stop()
  }

  private def photos: Seq[Array[Byte]] = Seq(
    TestModels.picture(
      37,
      23,
      Color.RED -> new Rectangle(3, 5, 11, 7),
      Color.BLUE -> new Rectangle(20, 1, 9, 17)
    ),
    TestModels.picture(19, 41, new Color(40, 200, 90) -> new Rectangle(2, 7, 13, 29))
  ).map(TestModels.encode(_))

  /** Relative, since the stages record it. */
  private def folder(name: String) = {
    Files.createDirectories(models.resolve(name))
    models.resolve(name)
  }

  private def detectors: Seq[Transformer] = {
    def stage(column: String)(save: Path => String) =
      new ObjectDetection().setOutputCol(column).setModelPrefix(save(folder(column)))
    Seq(
      stage("rows")(TestModels.blobDetector(_, labels = WithSpares)).setErrorCol("error"),
      stage("gluon")(TestModels.blobDetector(_, gluon = true, channelsLast = true, labels = Nil))
        .setLabels(WithSpares.map(_.toUpperCase).toArray)
        .setInputShape(Array(24, 40, 3))
        .setKeepAspect(true)
        .setMean(Array(10, 20, 30)),
      stage("opaqueRows")(opaqueDetector).setThreshold(0)
    )
  }

  private def classifiers: Seq[Transformer] = {
    def stage(column: String)(save: Path => String) =
      new ImageClassification().setOutputCol(column).setModelPrefix(save(folder(column)))
    Seq(
      stage("logits")(classifier(_, colourSums(), epoch = 3)).setEpoch(3),
      stage("softmaxOnce")(classifier(_, colourSums(Shape(1, 3, 150, 100))))
        .setSoftmax(true)
        .setStd(Array(1, 2, 4)),
      stage("softmaxTwice")(classifier(_, op("softmax", colourSums())())).setSoftmax(true).setBgr(true),
      stage("ownSoftmax")(classifier(_, op("softmax", colourSums())())).setTopK(2),
      stage("softmaxOfSigmoid")(classifier(_, op("sigmoid", colourSums())())).setSoftmax(true),
      stage("fractions")(classifier(_, colourSums()))
        .setMean(Array(0.485, 0.456, 0.406))
        .setStd(Array(0.229, 0.224, 0.225))
    )
  }

  private def tensors: Transformer =
    new TensorPrediction().setModelPrefix(TestModels.linear(folder("tensors"))).setInputShape(Array(2))

  /** Sums, since they show both the size and the scale at which a photo was fed. */
  private def colourSums(declared: Shape = null): Symbol = {
    val mixed = op("Convolution", Symbol.Variable("data", shape = declared), Symbol.Variable("mix"))(
      "kernel" -> "(1,1)",
      "num_filter" -> 3,
      "no_bias" -> true
    )
    op("sum", mixed)("axis" -> "(2,3)")
  }

  /** A power of two, so that the products are exact. */
  private def mix = array(3, 3, 1, 1)(Seq[Float](1, 0, 0, 0, 1, 0, 0, 0, 1).map(_ / (1 << 20)): _*)

  private def classifier(folder: Path, scores: => Symbol, epoch: Int = 0): String =
    TestModels.save(folder, WithSpares, epoch)(scores -> Map("mix" -> mix))

  /** Nothing in its graph shows that its output is rows, nor how many classes it has. */
  private def opaqueDetector(folder: Path): String = TestModels.save(folder, WithSpares) {
    val flat = op("FullyConnected", colourSums(), Symbol.Variable("weight"), Symbol.Variable("bias"))(
      "num_hidden" -> 12
    )
    val scoreWeights = Map(3 -> 0.125f, 23 -> 0.125f).withDefaultValue(0f)
    op("Reshape", flat)("shape" -> "(0,2,6)") -> Map(
      "mix" -> mix,
      "weight" -> array(12, 3)(Seq.tabulate(36)(scoreWeights): _*),
      "bias" -> array(12)(0, 0.25f, 0.125f, 0.25f, 0.5f, 0.75f, 3, 0.125f, 0.5f, 0, 1, 0.5f)
    )
  }
}
