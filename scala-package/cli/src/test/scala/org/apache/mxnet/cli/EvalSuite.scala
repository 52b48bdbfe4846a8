package org.apache.mxnet.cli

import java.awt.Color
import java.awt.image.BufferedImage
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.{Files, Path}

import org.apache.mxnet.Symbol
import org.apache.mxnet.infer.JsonValue
import org.apache.mxnet.infer.TestModels._
import org.apache.mxnet.internal.closing

class EvalSuite extends CommandLineSpec {
  private val RawPixels = Seq("--mean", "0,0,0", "--std", "1,1,1")
  private lazy val blobs: String = blobDetector(tempDir())

  private def evaluate(folder: Path, args: Any*): Outcome =
    remx(Seq[Any]("eval", folder, "--model", blobs, "--size", "32x16", "--json") ++ args: _*)

  private def byClass(outcome: Outcome, figure: String): Map[String, Double] =
    outcome.json.head("classes").arr.map(one => one("name").str -> one(figure).num).toMap

  test("mAP is that of pycocotools, with crowds, ties, empty photos and over 100 detections") {
    val recorded = JsonValue.parse(
      closing(getClass.getResourceAsStream("/eval-case.json"))(in => new String(in.readAllBytes(), UTF_8))
    )
    // Each row of a photo's pixels is one detection.
    val model = save(tempDir(), Colours) {
      op("broadcast_div", op("max", Symbol.Variable("data"))("axis" -> 1), Symbol.Variable("units"))() ->
        Map("units" -> array(1, 1, 6)(1, 256, 256, 256, 256, 256))
    }
    val folder = tempDir()
    for (name <- recorded("dataset")("images").arr.map(_("file_name").str)) {
      val image = new BufferedImage(6, 120, BufferedImage.TYPE_INT_RGB)
      for ((row, y) <- recorded("rows")(name).arr.zipWithIndex; x <- 0 until 6)
        image.setRGB(x, y, row.arr(x).num.toInt)
      Files.write(folder.resolve(name), encode(image))
    }
    val set = write(folder.resolve("set.json"), recorded("dataset").element.toString)
    val flags =
      Seq[Any]("--model", model, "--size", "6x120", "--form", "rows", "--annotations", set, "--json")
    val outcome = remx(Seq[Any]("eval", folder) ++ flags ++ RawPixels: _*)
    assertEquals(outcome.status, 0, outcome)
    val figures =
      Seq("mAP", "mAP50", "mAP75").map(name => name -> outcome.json.head(name).num) ++ byClass(outcome, "AP")
    assertEquals(figures.size, 6)
    for ((name, value) <- figures) assertEqualsDouble(value, recorded("expected")(name).num, 1e-9, name)
  }

  test("a YOLO set is found in each usual layout, and its classes are matched by name") {
    val root = tempDir()
    Seq("a.png", "empty.png").foreach(name => photo(root.resolve(s"images/val/$name")))
    val description = write(root.resolve("data.yaml"), "nc: 2\nnames:\n  1: red # second\n  0: 'Blue'\n")
    // The red box as an outline, and a blue one that the detection overlaps by 0.625.
    val labels = write(
      root.resolve("labels/val/a.txt"),
      "\uFEFF1 0.125 0.25 0.375 0.25 0.375 0.75\r\n\r\n0.0\t0.75 0.4 0.5 0.8 \r\n"
    )
    val calls = Seq(
      evaluate(root),
      evaluate(root.resolve("images/val"), "--annotations", description),
      evaluate(root.resolve("images/val"), "--annotations", labels.getParent),
      evaluate(root, "--annotations", root.resolve("labels"))
    )
    for (outcome <- calls) assertEquals(byClass(outcome, "AP"), Map("red" -> 1.0, "Blue" -> 0.3), outcome)
    assertEquals(byClass(evaluate(root, "--classes", "red"), "AP"), Map("red" -> 1.0))
    assertEquals(byClass(evaluate(root, "--threshold", 0.7), "AP50"), Map("red" -> 0.0, "Blue" -> 1.0))

    val faults = Seq(
      "0 80 20 80 40" -> "fractions",
      "0 0,5 0,5 1 1" -> "'0,5'",
      "2 .5 .5 1 1" -> "class 2",
      "0 1" -> "box"
    )
    for ((line, words) <- faults) {
      write(labels, line)
      assertWrongCall(words, evaluate(root))
    }
  }

  test("what detect writes scores perfectly against itself") {
    val folder = photo(tempDir().resolve("x/a.png")).getParent.getParent
    for (format <- Seq("coco", "yolo")) {
      val set = tempDir().resolve("set")
      assertEquals(detect(folder, "--format", format, "--output", set).status, 0)
      assertEquals(evaluate(folder, "--annotations", set).json.head("mAP").num, 1.0)
    }
  }

  test("a COCO set that does not fit is refused or counts against the model, and never in silence") {
    val folder = photo(tempDir().resolve("a.png")).getParent
    val text =
      """{"images": [{"id": 1, "file_name": "val/a.png", "width": 160, "height": 80}],
        | "categories": [{"id": 5, "name": "red"}, {"id": 6, "name": "pink"}],
        | "annotations": [{"image_id": 1, "category_id": 5, "bbox": [20, 20, 40, 40]}]}""".stripMargin
    def changed(from: String, to: String) =
      evaluate(folder, "--annotations", write(tempDir().resolve("set.json"), text.replace(from, to)))
    assertEquals(changed("{\"images", "\uFEFF{\"images").json.head("mAP").num, 1.0)
    assertWrongCall("cut short", changed("40]}]}", ""))
    assertWrongCall("annotations[0] has no bbox", changed(", 40]", "]"))
    assertWrongCall("the id 4", changed("_id\": 5", "_id\": 4"))
    assertWrongCall("none of the categories", changed("red", "rouge"))
    assertWrongCall("no photo is among", changed("a.png", "z.png"))
    assert(changed("_id\": 5", "_id\": 6").err.contains("no class for 'pink'"))
    val turned = changed("160, \"height\": 80", "80, \"height\": 160")
    assert(turned.status == 1 && turned.err.contains("EXIF"), turned)
    val absent = changed("80}]", "80}, {\"id\": 2, \"file_name\": \"b.png\"}]")
    assert(absent.status == 1 && absent.err.contains("b.png"), absent)
  }

  test("a classifier's accuracy comes from the folders' names, and a photo that fails is wrong") {
    val folder = tempDir()
    val model = meanColour(tempDir(), Seq("n00000001 dark red, maroon", "green", "blue"))
    for (
      (name, colour) <- Seq("Dark_Red/a" -> Color.RED, "Dark_Red/x/b" -> Color.BLUE, "blue/c" -> Color.BLUE)
    ) {
      val file = folder.resolve(s"$name.png")
      Files.createDirectories(file.getParent)
      Files.write(file, encode(flat(colour)))
    }
    write(folder.resolve("green/d.png"), "no photo")
    def run(args: Any*) =
      remx(Seq[Any]("eval", folder, "--model", model, "--size", "2x2") ++ RawPixels ++ args: _*)
    val outcome = run("--json")
    assertEquals(outcome.status, 1, outcome)
    assertEquals(Seq("accuracy", "top5Accuracy").map(outcome.json.head(_).num), Seq(0.5, 0.75))
    assertEquals(byClass(outcome, "accuracy"), Map("Dark_Red" -> 0.5, "blue" -> 1.0, "green" -> 0.0))
    val page = tempDir().resolve("report.html")
    assert(
      run("--report", page).out.startsWith("accuracy 0.5000, top5Accuracy 0.7500 (1 of 4 photos failed)")
    )
    val losses = "\"loss\":([^}]+)".r.findAllMatchIn(Files.readString(page)).map(_.group(1).toDouble).toVector
    assert(losses(3) > losses(1) && losses(1) > losses(0), losses)
    photo(folder.resolve("pink/e.png"))
    assertWrongCall("'pink'", run())
  }
}
