package org.apache.mxnet.spark

import java.awt.Color
import java.io.IOException
import java.lang.ref.Reference
import java.nio.file.{Files, Path}

import org.apache.mxnet.internal.closing
import org.apache.spark.ml.PipelineModel
import org.apache.spark.sql.{DataFrame, Row}
import org.apache.spark.sql.types.{BinaryType, StructType}

import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.infer.{Detector, TestModels, TinyNetwork}

class SavedStageSuite extends SparkSpec {

  /** Saved by release 0.1.0, with `SavePipelineFixture`. It must give its rows in every release: never remake it. */
  private val fixture = Path.of(getClass.getResource("/format-1").toURI)
  private lazy val released = PipelineModel.load(fixture.resolve("pipeline").toString)

  private def recorded(schema: StructType): DataFrame =
    spark.read.schema(schema).json(fixture.resolve("rows.json").toString)

  private def assertGivesRecordedRows(pipeline: PipelineModel): Unit = {
    val scored =
      pipeline.transform(recorded(StructType.fromDDL("id INT, content BINARY, features ARRAY<FLOAT>")))
    val (got, want) = (scored.drop("content").collect(), recorded(scored.schema).drop("content").collect())
    assertEquals(got.length, 2)
    for ((row, same) <- got.zip(want); name <- row.schema.fieldNames)
      assertSame(row.getAs[Any](name), same.getAs[Any](name), name)
  }

  /** Another processor may sum in another order. */
  private def assertSame(got: Any, want: Any, name: String): Unit = (got, want) match {
    case (a: Float, b: Float) => assertEqualsFloat(a, b, 1e-6f * math.max(1, b.abs), name)
    case (a: Row, b: Row) => assertSame(a.toSeq, b.toSeq, name)
    case (a: scala.collection.Seq[_], b: scala.collection.Seq[_]) =>
      assertEquals(a.size, b.size, name)
      a.indices.foreach(i => assertSame(a(i), b(i), name))
    case _ => assertEquals(got, want, name)
  }

  private def saved(stage: ModelTransformer[_]): Path = {
    val path = tempDir().resolve("stage")
    stage.save(path.toString)
    path
  }

  private def savedInFormatOne(stage: ModelTransformer[_]): Path = {
    val path = saved(stage)
    Files.delete(path.resolve("model.json"))
    Files.move(path.resolve("files"), path.resolve("model"))
    path
  }

  test("a pipeline that release 0.1.0 saved gives the same rows") {
    assertGivesRecordedRows(released)
  }

  test("so it does once it has been saved in today's format") {
    val path = tempDir().resolve("pipeline").toString
    released.save(path)
    assertGivesRecordedRows(PipelineModel.load(path))
  }

  test("what release 0.1.0 assumed has become params") {
    val detectors = released.stages.toSeq.collect { case stage: ObjectDetection => stage }
    assertEquals(detectors.map(_.getForm), Seq("rows", "gluon", "rows"))
    assertEquals(
      detectors.map(_.getInputShape.toSeq),
      Seq(Seq(3, 512, 512), Seq(24, 40, 3), Seq(3, 512, 512))
    )
    assertEquals(detectors.map(_.getMean.toSeq).take(2), Seq(Seq(0.0, 0.0, 0.0), Seq(10.0, 20.0, 30.0)))
    assertEquals(detectors(1).getLabels.toSeq, Seq("RED", "GREEN", "BLUE"))
    val classifiers = released.stages.toSeq.collect { case stage: ImageClassification => stage }.take(2)
    assertEquals(classifiers.map(_.getInputShape.toSeq), Seq(Seq(3, 224, 224), Seq(3, 150, 100)))
    assertEquals(classifiers.map(_.getSoftmax), Seq(false, true))
  }

  test("in format 1, a grey model took the first of each three values, and ignored bgr") {
    val stage = TestSpark.classification(TestModels.mirror(tempDir(), channels = 1), 1, 2, 2).setBgr(true)
    val path = savedInFormatOne(stage.setTopK(1).setMean(Array(10, 20, 30)).setStd(Array(2, 3, 4)))
    val input = frame(BinaryType, Seq(TestModels.encode(TestModels.flat(new Color(50, 50, 50)))))
    assertEquals(
      column(ImageClassification.load(path.toString).transform(input), "classes"),
      Seq[Any](Seq(Row("0", 0, 20f)))
    )
  }

  test("DETR in format 1 gives the library's boxes, and drops spare labels") {
    val (folder, photo) = (new TinyNetwork("detr").save(tempDir()), TestSpark.photo(1))
    val options = defaults.withSize(64, 32).withLabels(Seq("a", "b")).withThreshold(0).withTopK(3)
    val want = closing(Detector.open(folder, options))(detector => rowsOf(detector.detect(photo)))
    val stage = new ObjectDetection().setDetrFolder(folder).setInputShape(Array(3, 32, 64))
    stage.setLabels(Array("a", "b", "spare"))
    val loaded = ObjectDetection.load(savedInFormatOne(stage.setThreshold(0).setTopK(3)).toString)
    assertEquals(want.size, 3)
    assertSame(column(loaded.transform(frame(BinaryType, Seq(photo))), "detections").head, want, "detections")
  }

  test("a model's preprocessor_config.json is shipped, and saved") {
    val folder = tempDir()
    val prefix = TestModels.meanColour(folder)
    val config = Files.writeString(
      folder.resolve("preprocessor_config.json"),
      """{"size": {"height": 2, "width": 2}, "do_rescale": true, "rescale_factor": 0.5,
        | "do_normalize": true, "image_mean": [1, 2, 3], "image_std": [2, 2, 2]}""".stripMargin
    )
    val input = frame(
      BinaryType,
      Seq(TestModels.encode(TestModels.flat(new Color(42, 20, 14))))
    )
    val stage = new ImageClassification().setModelPrefix(prefix).setSoftmax(false)
    val want = Seq[Any](Seq(Row("red", 0, 10f), Row("green", 1, 4f), Row("blue", 2, 2f)))
    assertEquals(column(stage.transform(input), "classes"), want)
    val path = saved(stage)
    Files.delete(config)
    assertEquals(column(ImageClassification.load(path.toString).transform(input), "classes"), want)
  }

  test("for Spark Connect, a loaded stage's params alone bring back its model, and save it again") {
    val prefix = TestModels.blobDetector(tempDir())
    val path = saved(TestSpark.detection(prefix))
    Files.delete(Path.of(s"$prefix-symbol.json"))
    val client = spark.newSession()
    client.conf.set("spark.remx.keepLoadedModels", true)
    val loaded = ObjectDetection.read.session(client).load(path.toString)
    val remade = new ObjectDetection()
    for (param <- loaded.params; value <- loaded.get(param)) remade.set(remade.getParam(param.name), value)
    val photos = Seq(TestSpark.photo(1))
    val again = ObjectDetection.load(saved(remade).toString)
    assert(!again.isSet(again.loadedModel))
    for (stage <- Seq(remade, again))
      assertEquals(column(stage.transform(frame(BinaryType, photos)), "detections"), expected(photos))
    Reference.reachabilityFence(client)
  }

  test("a stage that is damaged, unfinished or from a later release says so") {
    def refused(words: String*)(spoil: Path => Any): Unit = {
      val path = saved(detection)
      spoil(path)
      assertRefused[IOException](words: _*)(ObjectDetection.load(path.toString))
    }
    def edit(from: String, to: String)(path: Path) = {
      val manifest = path.resolve("model.json")
      Files.write(manifest, Files.readAllLines(manifest).asScala.map(_.replace(from, to)).asJava)
    }
    refused("damaged", "synset.txt")(path => Files.delete(path.resolve("files/synset.txt")))
    refused("damaged", "synset.txt")(path => Files.writeString(path.resolve("files/synset.txt"), "a\nb\nc\n"))
    refused("not saved to the end", "model.json")(path => Files.delete(path.resolve("model.json")))
    refused("damaged", "../model.json")(edit("synset.txt", "../model.json"))
    refused("format 3", "newer remx")(edit("\"formatVersion\" : 2", "\"formatVersion\" : 3"))
  }
}
