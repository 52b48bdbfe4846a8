package org.apache.mxnet.spark

import java.awt.Color

import org.apache.spark.ml.linalg.{SQLDataTypes, Vectors}
import org.apache.spark.sql.Row
import org.apache.spark.sql.types._

import org.apache.mxnet.{NativeMemory, Symbol}
import org.apache.mxnet.infer.{OnnxModels, TestModels}

class TensorPredictionSuite extends SparkSpec {
  private lazy val linear = TestModels.linear(tempDir())

  private def prediction(prefix: String, shape: Int*) =
    new TensorPrediction().setModelPrefix(prefix).setInputShape(shape.toArray).setInputCol("content")

  test("arrays of any numbers, and dense and sparse vectors") {
    val want = Seq[Any](Seq(1f, 2f, 13f), Seq(0f, 5f, 15f), Seq(3f, 0f, 13f))
    val pairs = Seq(Seq(1, 2), Seq(0, 5), Seq(3, 0))
    val vectors = pairs.map(pair => Vectors.dense(pair.map(_.toDouble).toArray))
    val inputs = Seq(
      frame(ArrayType(IntegerType), pairs),
      frame(ArrayType(FloatType, containsNull = false), pairs.map(_.map(_.toFloat))),
      frame(SQLDataTypes.VectorType, vectors.head +: vectors.tail.map(_.toSparse))
    )
    for (input <- inputs)
      assertEquals(column(prediction(linear, 2).setBatchSize(2).transform(input), "prediction"), want)
  }

  test("nested arrays must have the shape") {
    val stage = prediction(TestModels.mirror(tempDir(), channels = 1), 1, 2, 2).setErrorCol("error")
    val samples = Seq(Seq(Seq(Seq(1, 2), Seq(3, 4))), Seq(Seq(Seq(1, 2, 3), Seq(4))))
    val rows = stage.transform(frame(ArrayType(ArrayType(ArrayType(IntegerType))), samples)).collect()
    assertEquals(rows(0).getSeq[Float](2), Seq(1f, 2f, 3f, 4f))
    assertMentions(rows(1).getString(3), "3 values", "(1,2,2)")
  }

  test("a bad sample spares the others of its batch") {
    val input =
      frame(ArrayType(DoubleType), Seq(null, Seq(1.0, 2.0), Seq(1.0), Seq[Any](null, 1.0), Seq(3.0, 4.0)))
    val scored = prediction(linear, 2).setErrorCol("error").transform(input)
    assertEquals(column(scored, "prediction"), Seq[Any](null, Seq(1f, 2f, 13f), null, null, Seq(3f, 4f, 17f)))
    assertEquals(column(scored, "error").map(_ != null), Seq(true, false, true, true, false))
    assertJobFails[IllegalArgumentException]("content", "null")(
      prediction(linear, 2).transform(input).collect()
    )
  }

  test("samples stay apart where an output does not start with the batch axis") {
    val prefix = TestModels.save(tempDir(), Nil) {
      val scaled = TestModels.op("broadcast_mul", Symbol.Variable("x"), Symbol.Variable("k"))()
      Symbol.Group(scaled, TestModels.op("transpose", scaled)()) -> Map("k" -> TestModels.array(1, 1)(2))
    }
    // As many samples as values, so that the transposed batch looks like a batch.
    val input = frame(ArrayType(IntegerType), Seq(Seq(1, 2), Seq(3, 4)))
    val stage = prediction(prefix, 2).setOutputIndex(1)
    assertEquals(column(stage.transform(input), "prediction"), Seq[Any](Seq(2f, 4f), Seq(6f, 8f)))
    assertRefused[IllegalArgumentException]("outputIndex", "2 outputs")(
      stage.setOutputIndex(2).transform(input)
    )
  }

  test("an ONNX model gets samples of the shape that it declares, and integers with all their digits") {
    import OnnxModels._
    for (batch <- Seq(1, -1)) {
      val model = save(tempDir().resolve("ids.onnx"))(
        input("ids", Seq(batch, 2), Int64),
        longs("first", 1)(1L << 40),
        node("Sub ids first -> offsets"),
        output("offsets", Seq(batch, 2), Int64)
      )
      val ids = frame(ArrayType(LongType), Seq(Seq(1L, 2L), Seq(3L, 4L)).map(_.map(_ + (1L << 40))))
      val scored = new TensorPrediction().setModel(model).setInputCol("content").transform(ids)
      assertEquals(column(scored, "prediction"), Seq[Any](Seq(1f, 2f), Seq(3f, 4f)))
    }
  }

  test("a model that cannot fit in memory is refused on the driver") {
    val side = math.sqrt(NativeMemory.maxBytes.toDouble).toInt
    val prefix = TestModels.save(tempDir(), Nil) {
      val column = TestModels.op("broadcast_mul", Symbol.Variable("x"), Symbol.Variable("k"))()
      val square = TestModels.op("batch_dot", column, column)("transpose_b" -> true)
      TestModels.op("max", square)("axis" -> 1) -> Map("k" -> TestModels.array(1, 1, 1)(2))
    }
    assertRefused[IllegalArgumentException]("needs at least", "-Dremx.maxBytes=") {
      prediction(prefix, side, 1).transform(frame(ArrayType(FloatType), Nil))
    }
  }

  test("wrong columns and missing params are refused before any job") {
    def refused(stage: TensorPrediction, dataType: DataType, word: String) =
      assertRefused[IllegalArgumentException](word)(
        stage.transformSchema(new StructType().add("content", dataType))
      )
    refused(prediction(linear, 2), ArrayType(StringType), "array<string>")
    refused(prediction(linear, 2), ArrayType(ArrayType(FloatType)), "nested 1 deep")
    refused(
      new TensorPrediction().setModel(linear).setInputCol("content"),
      ArrayType(StringType),
      "array<string>"
    )
    assertRefused[IllegalArgumentException]("setInputShape")(
      new TensorPrediction()
        .setModel(linear)
        .setInputCol("content")
        .transform(frame(ArrayType(FloatType), Nil))
    )
    refused(new TensorPrediction().setInputShape(Array(2)), ArrayType(FloatType), "setModel")
  }

  test("ImageClassification gives the best classes of each photo") {
    val stage =
      TestSpark.classification(TestModels.meanColour(tempDir()), 3, 4, 4)
    val input = frame(BinaryType, Seq(TestModels.encode(TestModels.flat(new Color(1, 3, 2)))))
    val best = stage.setTopK(2).setSoftmax(false).transform(input)
    assertEquals(
      best.schema("classes").dataType.catalogString,
      "array<struct<label:string,classId:int,score:float>>"
    )
    assertEquals(column(best, "classes"), Seq[Any](Seq(Row("green", 1, 3f), Row("blue", 2, 2f))))
    val likely = stage.clear(stage.softmax).setThreshold(0.5).transform(input).head().getSeq[Row](2)
    assertClose(likely.map(_.getFloat(2)), Seq((1 / (1 + math.exp(-1) + math.exp(-2))).toFloat), 1e-6)
  }
}
