package org.apache.mxnet.infer

import java.awt.Color
import java.nio.file.{Files, Path}

import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.FixedOutputs._
import org.apache.mxnet.infer.OnnxModels._
import org.apache.mxnet.internal.closing

/** Each family's decoding, on outputs that are written by hand. `OnnxDetectorsSlowSuite` runs real exports. */
class DetectorFamiliesSuite extends InferSpec {

  /** In an input of 64x64, it fills the rows from 16 to 48. */
  private val wide = TestModels.flat(Color.WHITE, 128, 64)

  private def detect(location: String, options: ModelOptions = defaults) =
    closing(Detector.open(location, options))(_.detect(wide))

  private def assertFinds(found: Detections, expected: (String, Seq[Double])*)(implicit
      at: munit.Location
  ) = {
    assertEquals(found.map(_.label).toList, expected.map(_._1).toList)
    assertClose(
      found.flatMap(one => one.score +: corners(one.box)),
      expected.flatMap(_._2).map(_.toFloat),
      1e-5
    )
  }

  private def yolo(more: (String, String)*)(outputs: Message, side: Int = 64) = {
    val usual =
      Map("task" -> "detect", "imgsz" -> "[64, 64]", "stride" -> "8", "names" -> "{0: 'cat', 1: 'dog'}")
    model(tempDir(), (usual ++ more).toSeq)(input("images", Seq(1, 3, side, side)), outputs)
  }

  private def anchors(columns: Seq[Float]*) =
    fixed("output0", 1, 6, columns.size)(columns.transpose.flatten: _*)

  private val oneCat = anchors(Seq(32, 32, 32, 16, 0.9f, 0))
  private val dogRow = Seq[Float](16, 24, 48, 40, 0.8f, 1)

  test("a raw YOLO's overlapping boxes of one class are suppressed, and the border is taken off") {
    val outputs = anchors(
      Seq(33, 32, 32, 16, 0.8f, 0.1f),
      Seq(32, 32, 32, 16, 0.9f, 0.85f),
      Seq(32, 32, 32, 16, 0.1f, 0.7f),
      Seq(40, 32, 32, 16, 0.6f, 0.1f),
      Seq(8, 20, 4, 4, 0.4f, 0.1f),
      Seq(8, 20, 4, 4, 0, 0)
    )
    assertFinds(
      detect(yolo()(outputs)),
      "cat" -> Seq(0.9, 0.25, 0.25, 0.75, 0.75),
      "dog" -> Seq(0.7, 0.25, 0.25, 0.75, 0.75),
      "cat" -> Seq(0.6, 0.375, 0.25, 0.875, 0.75)
    )
  }

  test("a call's filter comes before a raw YOLO's limit, and gives no box another class") {
    val cats = Seq.tabulate(300)(at => Seq[Float](2f * (at % 30) + 1, 2f * (at / 30) + 17, 1, 1, 0.9f, 0.8f))
    val file = yolo()(
      anchors(cats ++ Seq(Seq[Float](32, 32, 32, 16, 0.1f, 0.3f), Seq[Float](33, 32, 32, 16, 0, 0.2f)): _*)
    )
    closing(Detector.open(file)) { detector =>
      val lenient = new CallOptions().withThreshold(0.1)
      assertEquals(detector.detect(Photo.image(wide), lenient).map(_.label).toList, List.fill(300)("cat"))
      assertFinds(
        detector.detect(Photo.image(wide), lenient.withClasses("dog")),
        "dog" -> Seq(0.3, 0.25, 0.25, 0.75, 0.75)
      )
    }
  }

  test("a call's threshold and filter give what opening with that threshold gives") {
    val logits = fixed("logits", 1, 3, 3)(3, -1, -2, -2, -0.5f, -1, -3, -1, 0)
    val boxes = fixed("pred_boxes", 1, 3, 4)(Seq.fill(12)(0.5f): _*)
    val file = model(tempDir())(input("pixel_values", Seq(1, 3, 8, 8)), logits, boxes)
    for (form <- Seq("detr", "rt-detr", "deformable-detr")) {
      val expected = detect(file, rawPixels.withForm(form).withThreshold(0.2)).filter(_.classId == 1).toList
      assert(expected.nonEmpty, form)
      closing(Detector.open(file, rawPixels.withForm(form).withThreshold(0.9))) { detector =>
        val options = new CallOptions().withThreshold(0.2).withClasses("1")
        assertEquals(detector.detect(Photo.image(wide), options).toList, expected)
      }
    }
  }

  test("only a YOLO of a fixed size has an input size") {
    def sizeAt(side: Int) =
      closing(Detector.open(yolo()(oneCat, side)))(_.inputSize.map[Int](_.width).orElse(0))
    assertEquals((sizeAt(64), sizeAt(-1)), (64, 0))
  }

  test("a YOLO with NMS or an end-to-end head gives its rows, without the padding") {
    for (keys <- Seq(Seq("end2end" -> "True"), Seq("args" -> "{'batch': 1, 'nms': True}"), Nil)) {
      val file = yolo(keys: _*)(fixed("output0", 1, 2, 6)(dogRow ++ Seq.fill(6)(0f): _*))
      assertFinds(detect(file, defaults.withThreshold(0)), "dog" -> Seq(0.8, 0.25, 0.25, 0.75, 0.75))
    }
  }

  test("a YOLO gets values from 0 to 1 on a border of 114, which is no wider than it must be") {
    val photo = TestModels.flat(Color.WHITE, 64, 29)
    for ((side, above, below) <- Seq((64, 17, 18), (-1, 1, 2))) {
      val file = yolo()(mirror("images", "seen"), side)
      val seen = closing(PhotoEmbedder.open(file, defaults.withOutput("seen")))(_.embed(photo))
      val plane =
        Seq.fill(64 * above)(114f / 255) ++ Seq.fill(64 * 29)(1f) ++ Seq.fill(64 * below)(114f / 255)
      assertClose(seen.toSeq, plane ++ plane ++ plane, 1e-6)
    }
  }

  test("a YOLO's photo is enlarged or shrunk to the very levels that OpenCV gives") {
    val file = yolo()(mirror("images", "seen"))
    // The checksums are those of cv2.resize.
    for ((side, checksum) <- Seq(7 -> 2104917, 150 -> 2082415)) {
      val photo = TestModels.picture(side, side)
      for (y <- 0 until side; x <- 0 until side) photo.setRGB(x, y, (x * 37 + y * y * 11) % 256 * 0x010101)
      val seen = closing(PhotoEmbedder.open(file, defaults.withOutput("seen")))(_.embed(photo))
      assertEquals((0 until 64 * 64).map(at => math.round(seen(at) * 255) * (at % 7 + 1)).sum, checksum)
    }
  }

  test("a YOLO's names are read as Python wrote them") {
    def label(names: String) = detect(yolo("names" -> names)(oneCat)).head.label
    assertEquals(label("""{1: 'a', 0: "pig's ear, 1: $1"}"""), "pig's ear, 1: $1")
    assertEquals(label("{0: 'caf\\xe9 \\'\\\\', 1: 'b'}"), "café '\\")
    assertRefused[MXNetError]("names", "from 0 up")(label("{0: 'a', 2: 'b'}"))
    assertRefused[IllegalArgumentException]("has 2 classes", "names 1")(label("{0: 'a'}"))
  }

  test("Ultralytics' other tasks, and a size that the graph does not take, are refused by name") {
    for (task <- Seq("segment", "pose", "obb", "classify"))
      assertRefused[IllegalArgumentException](s"'$task'")(detect(yolo("task" -> task)(oneCat)))
    assertRefused[IllegalArgumentException]("RT-DETR")(detect(yolo("head" -> "RTDETRDecoder")(oneCat)))
    assertRefused[IllegalArgumentException]("'detect'")(PhotoClassifier.open(yolo()(oneCat)))
    assertRefused[IllegalArgumentException]("only 64x64")(detect(yolo()(oneCat), defaults.withSize(32, 32)))
  }

  test("NaN is refused, and never passes for an empty photo") {
    for (
      column <- Seq(
        Seq(32, 32, 8, 8, 0, Float.NaN),
        Seq(32, 32, 8, 8, Float.NaN, 0),
        Seq(Float.NaN, 32, 8, 8, 1, 0)
      )
    )
      assertRefused[MXNetError]("NaN")(detect(yolo()(anchors(column))))
    val rows =
      model(tempDir())(input("data", Seq(1, 3, 8, 8)), fixed("rows", 1, 1, 6)(Seq.fill(6)(Float.NaN): _*))
    assertRefused[MXNetError]("NaN")(detect(rows, rawPixels.withForm("rows")))
  }

  /** The logits are those of the odds 3, 9 and 4, and of 1, 1 and 8. */
  private def queries(files: (String, String)*)(more: Message*) = model(tempDir(), files = files)(
    graph(more: _*),
    input("pixel_values", Seq(-1, 3, -1, -1)),
    fixed("pred_boxes", 1, 2, 4)(0.5f, 0.5f, 0.2f, 0.4f, 0.2f, 0.2f, 0.2f, 0.2f),
    fixed("logits", 1, 2, 3)(Seq(3.0, 9, 4, 1, 1, 8).map(math.log(_).toFloat): _*)
  )

  private def processor(kind: String) =
    "preprocessor_config.json" -> s"""{"image_processor_type": "${kind}ImageProcessor", "size": 32}"""

  private val (middle, corner) = (Seq(0.4, 0.3, 0.6, 0.7), Seq(0.1, 0.1, 0.3, 0.3))

  test("the image processor's type chooses how queries are decoded") {
    def found(kind: String) = detect(queries(processor(kind))(), defaults.withThreshold(0.55))
    for (kind <- Seq("Detr", "Yolos")) assertFinds(found(kind), "1" -> (9.0 / 16 +: middle))
    val best =
      Seq("1" -> (0.9 +: middle), "2" -> (8.0 / 9 +: corner), "2" -> (0.8 +: middle), "0" -> (0.75 +: middle))
    assertFinds(found("RTDetr"), best.take(2): _*)
    for (kind <- Seq("ConditionalDetr", "DeformableDetr")) assertFinds(found(kind), best: _*)
  }

  test("the labels are config.json's, and an export's pixel_mask is fed") {
    val config = "config.json" -> """{"model_type": "detr", "id2label": {"1": "dog", "0": "cat"}}"""
    for (side <- Seq(-1, 64)) {
      val file = queries(config, processor("Detr"))(
        input("pixel_mask", Seq(-1, side, side), Int64),
        node("Cast pixel_mask -> mask", "to" -> Float32)
      )
      assertFinds(detect(file), "dog" -> (9.0 / 16 +: middle))
      val mask = closing(PhotoEmbedder.open(file, defaults.withOutput("mask")))(_.embed(wide))
      assertEquals(mask.toList, List.fill(if (side < 0) 64 * 32 else 64 * 64)(1f))
    }
  }

  test("a form that nothing states is asked for") {
    val (file, options) = (queries()(), rawPixels.withSize(8, 8))
    assertRefused[IllegalArgumentException]("withSize", "withMean")(detect(file))
    assertRefused[IllegalArgumentException]("withForm", "name detr", "name rt-detr")(detect(file, options))
    assertFinds(detect(file, options.withForm("detr")), "1" -> (9.0 / 16 +: middle))
  }

  test("a form that the model contradicts is refused, though the shapes allow it") {
    val file = yolo("end2end" -> "True")(fixed("output0", 1, 1, 6)(dogRow: _*))
    assertEquals(detect(file, defaults.withForm("yolo-rows")), detect(file))
    assertRefused[IllegalArgumentException]("cannot apply", "yolo-rows")(
      detect(file, defaults.withForm("rows"))
    )
  }

  test("the user chooses among the DETR families") {
    val borrowed = detect(queries(processor("Detr"))(), defaults.withForm("rt-detr"))
    assertEquals(borrowed, detect(queries(processor("RTDetr"))()))
  }

  test("torchvision's scores and labels are told apart by their types, with or without a batch") {
    for ((whole, real) <- Seq("labels" -> "scores", "scores" -> "labels"); batch <- Seq(Nil, Seq(1))) {
      val file = model(tempDir())(
        input("images", batch ++ Seq(3, 20, 40)),
        fixed("boxes", 2, 4)(0, 0, 1, 1, 10, 5, 30, 20),
        fixed(real, 2)(0.2f, 0.7f),
        longs("ids", 2)(1, 3),
        node(s"Identity ids -> $whole"),
        output(whole, Seq(2), Int64)
      )
      assertRefused[IllegalArgumentException]("withStd")(detect(file))
      assertFinds(detect(file, defaults.withStd(255, 255, 255)), "3" -> Seq(0.7, 0.25, 0.25, 0.75, 1))
    }
  }

  test("RT-DETR's safetensors need their processor's file, and then give the best score of any query") {
    val folder = new TinyNetwork("rt-detr-v2").save(tempDir())
    assertRefused[IllegalArgumentException]("preprocessor_config.json")(detect(folder))
    Files.writeString(
      Path.of(folder, "preprocessor_config.json"),
      """{"size": {"height": 64, "width": 64}, "do_rescale": true}"""
    )
    val logits = closing(PhotoEmbedder.open(folder, defaults.withOutput("logits")))(_.embed(wide))
    val found = detect(folder, defaults.withThreshold(0))
    assertClose(
      found.map(_.score),
      logits.toSeq.sortWith(_ > _).take(5).map(x => (1 / (1 + math.exp(-x.toDouble))).toFloat),
      1e-6
    )
  }
}
