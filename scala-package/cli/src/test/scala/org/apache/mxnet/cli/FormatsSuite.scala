package org.apache.mxnet.cli

import java.awt.Color
import java.io.ByteArrayInputStream
import java.nio.file.{Files, Path}
import java.util.Base64
import javax.imageio.ImageIO

import org.apache.mxnet.infer.JsonValue
import org.apache.mxnet.infer.TestModels._

class FormatsSuite extends CommandLineSpec {

  /** Two blobs, a damaged file, nothing, and two blobs again. */
  private lazy val photos: Path = {
    val folder = tempDir()
    Seq("a.png", "sub/d.png").foreach(name => photo(folder.resolve(name)))
    write(folder.resolve("b.png"), "no photo")
    Files.write(folder.resolve("c.png"), encode(flat(Color.BLACK)))
    folder
  }

  private lazy val call: Seq[Any] = detectCall()

  private def run(args: Any*): Outcome = remx(call ++ args: _*)

  private def cut(file: Path, share: Double): Unit = {
    val bytes = Files.readAllBytes(file)
    Files.write(file, bytes.take((bytes.length * share).toInt))
  }

  test("csv has a row for each object and for a photo without any, and a formula stays text") {
    val labels = write(tempDir().resolve("names"), "=1+1\ng\nsay \"b\", twice\n")
    val rows =
      run(photos, "--format", "csv", "--labels", labels).out.split(if (isWindows) "\n" else "\r\n").toList
    assertEquals(rows.head, "image,width,height,label,classId,score,xmin,ymin,xmax,ymax,error")
    val cells = rows.tail.map(_.replace(s"$photos${java.io.File.separator}", "").replace('"', '|'))
    assertEquals(cells(0), "|a.png|,160,80,|say ||b||, twice|,2,0.75,0.5,0.0,1.0,0.5,")
    assertEquals(cells(1), "|a.png|,160,80,|'=1+1|,0,0.6,0.125,0.25,0.375,0.75,")
    assert(cells(2).startsWith("|b.png|,,,,,,,,,,|b.png: "), cells(2))
    assertEquals(cells(3), "|c.png|,4,4,,,,,,,,")
  }

  test("coco is a whole data set, and takes the ids of --annotations") {
    def marks(set: JsonValue) =
      set("annotations").arr.map(one => one("image_id").str + ":" + one("category_id").str)
    val own = JsonValue.parse(run(photos, "--format", "coco").out)
    assertEquals(own("images").arr.map(_("file_name").str), Vector("a.png", "c.png", "sub/d.png"))
    assertEquals(own("categories").arr.map(_("name").str), Colours.toVector)
    assertEquals(marks(own), Vector("1:2", "1:0", "3:2", "3:0"))
    assertEquals(own("annotations").arr(1)("bbox").arr.map(_.num), Vector(20.0, 20.0, 40.0, 40.0))

    val reference = write(
      tempDir().resolve("set.json"),
      """{"images": [{"id": 40, "file_name": "sub\\d.png"}], "categories": [{"id": 9, "name": "Blue"}]}"""
    )
    val outcome = run(photos, "--format", "coco", "--annotations", reference)
    assertEquals(marks(JsonValue.parse(outcome.out)), Vector("41:9", "41:10", "40:9", "40:10"))
    assert(outcome.err.contains("lacks 'red'"), outcome)
  }

  test("yolo is a file for each photo, and resuming spares those that were corrected") {
    val folder = tempDir()
    def text(name: String) = Files.readString(folder.resolve(name))
    val flags = Seq[Any](photos, "--format", "yolo", "--output", folder)
    run(flags: _*)
    val lines = "2 0.750000 0.250000 0.500000 0.500000\n0 0.250000 0.500000 0.250000 0.500000\n"
    assertEquals(Seq("sub/d.txt", "c.txt", "classes.txt").map(text), Seq(lines, "", "red\ngreen\nblue\n"))
    assertWrongCall("--overwrite", run(flags: _*))
    write(folder.resolve("a.txt"), "corrected")
    write(folder.resolve("sub/d.txt"), "2 0.7")
    cut(folder.resolve(".remx"), 0.95)
    run(flags :+ "--resume": _*)
    assertEquals(Seq("a.txt", "sub/d.txt").map(text), Seq("corrected", lines))

    val twins = tempDir()
    Seq("a.png", "a.jpg").foreach(name => photo(twins.resolve(name)))
    assertWrongCall("would share", run(twins, "--format", "yolo", "--output", tempDir()))
  }

  test("--top-k chooses among the --classes") {
    def labels(args: Any*) =
      run(Seq[Any](photos.resolve("a.png"), "--json") ++ args: _*).json
        .head("detections")
        .arr
        .map(_("label").str)
    assertEquals(labels("--classes", "Red, green", "--top-k", 1), Vector("red"))
    assertEquals(labels("--classes", 2), Vector("blue"))
    assertWrongCall("no class 'pink'", run(photos, "--classes", "red,pink"))
  }

  test("paths come from standard input, however the list was saved") {
    val (a, c) = (photos.resolve("a.png").toString, photos.resolve("c.png").toString)
    for (
      list <- Seq(
        s"$c\n$a",
        "\uFEFF\"" + c + "\"\r\n\r\n" + a + " \r\n",
        Seq(c, a, "").mkString(0.toChar.toString)
      )
    )
      assertEquals(piping(list, call ++ Seq("-", "--json")).json.map(_("image").str), Seq(c, a))
  }

  test("the summary counts photos, failures and each class") {
    val lines = run(photos).err.split("\n").toList.map(_.trim.replaceAll(" +", " "))
    assertEquals(lines.takeRight(4), List("1 of 4 photos failed", "class objects", "blue 2", "red 2"))
    assertEquals(Scorer.pace(50, 4500, 2), "25.0 a second, 3 min left")
  }

  for (format <- Seq("jsonl", "csv", "coco"))
    test(s"$format that was cut anywhere is resumed to the same file") {
      val file = tempDir().resolve("new/results")
      val flags = Seq[Any](photos, "--format", format, "--output", file, "--resume")
      val whole = run(photos, "--format", format)
      def check(): Unit = {
        val outcome = run(flags: _*)
        val written = Files.readString(file).replace(System.lineSeparator, "\n")
        assertEquals((outcome.status, written), (1, whole.out), outcome)
        assertEquals(outcome.err.split("\n").takeRight(4).toList, whole.err.split("\n").takeRight(4).toList)
      }
      check()
      for ((ofOutput, ofRecord) <- Seq(1.0 -> 1.0, 0.5 -> 1.0, 1.0 -> 0.93, 0.1 -> 0.97, 0.0 -> 0.1)) {
        cut(file, ofOutput)
        cut(file.resolveSibling(".results.remx"), ofRecord)
        check()
      }
    }

  test("output is neither resumed nor replaced unless that is safe") {
    val file = tempDir().resolve("results.jsonl")
    val flags = Seq[Any]("--output", file, "--resume")
    def resume(args: Any*) = run(flags ++ args: _*)
    resume(photos)
    val before = Files.readString(file)
    assert(resume(photos, "--threads", 1).err.contains("Resuming after 4 of 4"))
    assertWrongCall("options", resume(photos, "--threshold", 0.7))
    assertWrongCall("--classes", resume(photos, "--classes", "red"))
    assertWrongCall("--format", resume(photos, "--format", "csv"))
    assertWrongCall("not among these photos", resume(photos.resolve("sub")))
    val other =
      Seq[Any]("detect", photos, "--model", blobDetector(tempDir(), gluon = true), "--size", "32x16")
    assertWrongCall("its model", remx(other ++ flags: _*))
    assertWrongCall("--overwrite", run(photos, "--output", file))
    assertWrongCall("is an input", run(photos, "--output", photos.resolve("a.png"), "--overwrite"))
    assertEquals(Files.readString(file), before)
    write(file, before.replace("blue", "pink"))
    assertWrongCall("has changed", resume(photos))
    assertWrongCall("missing", run(photos, "--output", write(tempDir().resolve("notes"), "mine"), "--resume"))
  }

  test("the report holds upright thumbnails, and labels only as data") {
    val (folder, label) = (tempDir(), "</script><b>")
    val page = folder.resolve("report.html")
    Files.write(folder.resolve("wide.png"), encode(flat(Color.RED, 448, 100)))
    run(folder, "--report", page, "--labels", write(folder.resolve("names"), s"$label\ng\nb"))
    val text = Files.readString(page)
    val data = JsonValue.parse(text.split("application/json\">")(1).split("</script>")(0))("photos").arr.head
    assertEquals(data("found").arr.map(_("label").str), Vector(label))
    val thumbnail = ImageIO.read(new ByteArrayInputStream(Base64.getDecoder.decode(data("thumbnail").str)))
    assertEquals((thumbnail.getWidth, thumbnail.getHeight), (224, 50))
    assert(new Color(thumbnail.getRGB(9, 9)).getRed > 240)
    assertEquals(run(folder, "--report", page).status, 0)
    assertWrongCall("is no report", run(folder, "--report", folder.resolve("names")))
  }
}
