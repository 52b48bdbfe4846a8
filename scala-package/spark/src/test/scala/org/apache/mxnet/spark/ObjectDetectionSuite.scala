package org.apache.mxnet.spark

import java.awt.image.BufferedImage
import java.nio.file.{Files, Path}

import org.apache.spark.ml.feature.SQLTransformer
import org.apache.spark.sql.{Encoders, Row}
import org.apache.spark.sql.functions.{col, explode, size}
import org.apache.spark.sql.types._

import org.apache.mxnet.{MXNetError, Symbol, UnreadableImageException}
import org.apache.mxnet.infer.{Detector, TestModels}
import org.apache.mxnet.spark.TestSpark.photo

class ObjectDetectionSuite extends SparkSpec {
  private val photos = (0 until 9).map(photo)

  test("each row gets its boxes, in order, at any batch size") {
    val found = detection.transform(frame(BinaryType, Seq(TestModels.encode(TestModels.twoBlobs))))
    assertEquals(
      found.schema("detections").dataType.catalogString,
      "array<struct<label:string,classId:int,score:float,xmin:float,ymin:float,xmax:float,ymax:float>>"
    )
    val boxes =
      Seq(Row("blue", 2, 0.75f, 0.5f, 0f, 1f, 0.5f), Row("red", 0, 0.6f, 0.125f, 0.25f, 0.375f, 0.75f))
    assertEquals(column(found, "detections"), Seq[Any](boxes))
    for (stage <- Seq(detection, detection.setBatchSize(2), detection.setBufferBytes(1)))
      assertEquals(column(stage.transform(frame(BinaryType, photos, 12)), "detections"), expected(photos))
  }

  test("files, paths and Spark's images give the same boxes, and errors name the file") {
    val files = writeFiles(photos :+ "not a photo".getBytes)
    val folder = Path.of(files.head).getParent.toString
    val sources = Seq(
      spark.read.format("binaryFile").load(folder).orderBy("path") -> "content",
      spark.read.format("image").load(folder).orderBy("image.origin") -> "image",
      frame(StringType, files) -> "content"
    )
    for ((source, input) <- sources) {
      val rows = detection.setInputCol(input).setErrorCol("error").transform(source).collect().toSeq
      assertEquals(rows.map(_.getAs[Any]("detections")), expected(photos) :+ null)
      assertMentions(rows.last.getAs[String]("error"), "009.png")
    }
  }

  test("Spark's grey and BGRA images are read as their files are") {
    val encoded = Seq(BufferedImage.TYPE_BYTE_GRAY, BufferedImage.TYPE_4BYTE_ABGR).map { kind =>
      val image = new BufferedImage(2, 1, kind)
      image.setRGB(0, 0, 0xffffffff)
      image.setRGB(1, 0, if (kind == BufferedImage.TYPE_BYTE_GRAY) 0xff000000 else 0x80f04010)
      TestModels.encode(image)
    }
    val mirror =
      TestSpark.classification(TestModels.mirror(tempDir()), 3, 1, 2).setSoftmax(false)
    val images = spark.read.format("image").load(writeFiles(encoded): _*).orderBy("image.nChannels")
    val fromFiles = column(mirror.setTopK(6).transform(frame(BinaryType, encoded)), "classes")
    assertEquals(column(images.select("image.nChannels"), "nChannels"), Seq[Any](1, 4))
    assertEquals(column(mirror.setInputCol("image").transform(images), "classes"), fromFiles)
  }

  test("params mean what the library's options do") {
    val tuned = detection.setInputShape(Array(40, 40, 3)).setKeepAspect(true).setBgr(true).setTopK(1)
    tuned.setMean(Array(1, 2, 3)).setStd(Array(1, 1, 1.5)).setLabels(Array("a", "b", "c")).setThreshold(0.1)
    val sized = defaults.withSize(40, 40).withKeepAspect(true).withBgr(true).withTopK(1).withThreshold(0.1)
    val detector =
      Detector.open(blobs, sized.withMean(1, 2, 3).withStd(1, 1, 1.5).withLabels(Seq("a", "b", "c")))
    val want = photos.map(photo => rowsOf(detector.detect(photo)))
    detector.close()
    val input = frame(BinaryType, photos)
    assertEquals[Any, Any](column(tuned.transform(input), "detections"), want)
    assertEquals(
      detection.setThreshold(0.7).transform(input).head().getSeq[Row](2).map(_.get(0)),
      Seq[Any]("blue")
    )
    assertJobFails[UnreadableImageException]("2047")(detection.setMaxPixels(2047).transform(input).collect())
  }

  test("remx.maxPixels holds, unless the param is set") {
    def errors(stage: ObjectDetection) =
      column(stage.setErrorCol("error").transform(frame(BinaryType, photos.take(1))), "error")
    assertEquals(errors(detection), Seq[Any](null))
    sys.props("remx.maxPixels") = "2047"
    try {
      assertMentions(errors(detection).head, "2047")
      assertEquals(errors(detection.setMaxPixels(2048)), Seq[Any](null))
    } finally sys.props -= "remx.maxPixels"
  }

  test("what neither the model nor the user states is asked for on the driver") {
    val input = frame(BinaryType, photos)
    val silent = TestModels.save(tempDir(), Nil) {
      val variables = Seq("data", "mix").map(Symbol.Variable(_))
      val mixed =
        TestModels.op("Convolution", variables: _*)("kernel" -> "(1,1)", "num_filter" -> 1, "no_bias" -> true)
      TestModels.op("Reshape", mixed)("shape" -> "(0,-1,8)") -> Map(
        "mix" -> TestModels.array(1, 3, 1, 1)(0, 0, 0)
      )
    }
    def refused(words: String*)(change: ObjectDetection => ObjectDetection) =
      assertRefused[IllegalArgumentException](words: _*)(change(TestSpark.detection(silent)).transform(input))
    assertEquals(TestSpark.detection(silent).transform(input).count(), photos.size.toLong)
    refused("setInputShape")(stage => stage.clear(stage.inputShape))
    refused("setMean", "setStd")(stage => stage.clear(stage.mean).clear(stage.std))
    refused("setForm")(stage => stage.clear(stage.form))
    refused("3 classes", "4")(_.setModelPrefix(blobs).setLabels(Array("background", "red", "green", "blue")))
  }

  test("a bad photo gives its reason and spares its neighbours") {
    val bad = Seq[Array[Byte]](null, Array.empty, "GIF89a".getBytes, photos.head.take(60))
    val rows =
      detection.setErrorCol("why").transform(frame(BinaryType, bad.flatMap(Seq(_, photos.head)))).collect()
    for (Array(failed, good) <- rows.grouped(2)) {
      assertEquals(failed.get(2), null)
      assertMentions(failed.getString(3), "column content: ")
      assertEquals(good.toSeq.drop(2), expected(photos.take(1)) :+ null)
    }
    assertMentions(rows(0).getString(3), "null")
    assertJobFails[UnreadableImageException](rows(4).getString(3)) {
      detection.transform(frame(BinaryType, bad.drop(2))).collect()
    }
  }

  test("a fault of the model is thrown on the driver, even with an error column") {
    val prefix = TestModels.blobDetector(tempDir())
    val stage = TestSpark.detection(prefix).setErrorCol("error")
    val input = frame(BinaryType, photos)
    Files.write(Path.of(s"$prefix-0000.params"), Array[Byte](1, 2, 3))
    assertRefused[MXNetError](prefix, "params")(stage.transform(input))
    assertRefused[MXNetError]("model-0007.params")(stage.setEpoch(7).transform(input))
  }

  test("a precision is asked of the executors, and not of the driver") {
    val scored = detection.setPrecision("tf32").transform(frame(BinaryType, photos))
    assertRefused[org.apache.spark.SparkException]("setPrecision tf32", "GPU")(scored.collect())
  }

  test("a photo is scored once under explode, filters and a select of result and error") {
    val files = writeFiles(photos)
    val scored = detection.setErrorCol("error").transform(frame(StringType, files.map("probe://" + _), 2))
    val kept = scored.filter(col("error").isNull && size(col("detections")) > 0)
    val boxes = kept.select(col("error"), col("detections"), explode(col("detections")).as("box"))
    assertEquals(boxes.filter("box.score > 0.7").collect().length, photos.size)
    assertEquals(files.map(ProbeFileSystem.timesOpened), files.map(_ => 1))
  }

  test("other columns pass through with their types, names and metadata") {
    val note = new MetadataBuilder().putString("unit", "days").build()
    val others = "1.50 AS `a.b`, map('k', array(id)) AS m, date'2020-02-29' AS d, NULL AS n, 7 AS id"
    val wide = new SQLTransformer().setStatement(s"SELECT *, $others FROM __THIS__")
    val input = wide.transform(frame(BinaryType, photos)).select(col("*"), col("d").as("noted", note))
    val stage = detection.setInputCol("CONTENT").setErrorCol("error")
    val scored = stage.transform(input)
    assertEquals(scored.schema, stage.transformSchema(input.schema))
    assertEquals(scored.schema("noted").metadata, note)
    assertEquals(scored.drop("detections", "error").collect().toSeq, input.collect().toSeq)
  }

  test("a map that follows reads results by name") {
    val scored = detection.transform(frame(BinaryType, photos.take(1)))
    val best =
      scored.map((row: Row) => row.getAs[Seq[Row]]("detections").head.getAs[String]("label"))(Encoders.STRING)
    assertEquals(best.collect().toSeq, Seq("blue"))
  }

  test("wrong columns and params are refused before any job") {
    val schema = new StructType().add("content", BinaryType).add("id", LongType)
    def refused(stage: => ObjectDetection, words: String*) =
      assertRefused[IllegalArgumentException](words: _*)(stage.transformSchema(schema))
    refused(detection.setInputCol("photo"), "photo", "content, id")
    refused(detection.setInputCol("id"), "id", "bigint", "binary")
    refused(detection.setOutputCol("ID"), "ID exists")
    refused(detection.setErrorCol("detections"), "detections exists")
    refused(detection.setDetrFolder("detr"), "modelPrefix", "detrFolder")
    refused(detection.setInputShape(Array(1, 3, 32, 64)), "inputShape", "1,3,32,64")
    refused(detection.setStd(Array(1, 0, 1)), "std")
    refused(detection.setForm("cubes"), "cubes", "rows", "gluon")
    refused(detection.setPrecision("int8"), "int8", "bfloat16")
    refused(new ObjectDetection().setEpoch(3), "epoch", "checkpoint")
    refused(detection.setThreshold(50), "threshold", "50")
  }

  test("a stream is scored") {
    val folder = Path.of(writeFiles(photos).head).getParent.toString
    val reader =
      spark.readStream.format("binaryFile").schema(spark.read.format("binaryFile").load(folder).schema)
    val scored = detection.transform(reader.option("maxFilesPerTrigger", "5").load(folder))
    val loads = ModelCache.shared.loads
    val query = scored.select("path", "detections").writeStream.format("memory").queryName("streamed").start()
    try query.processAllAvailable()
    finally query.stop()
    assertEquals(column(spark.table("streamed").orderBy("path"), "detections"), expected(photos))
    assert(ModelCache.shared.loads - loads <= 1)
  }
}
