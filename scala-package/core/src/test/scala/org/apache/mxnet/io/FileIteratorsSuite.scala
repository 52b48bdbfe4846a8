package org.apache.mxnet.io

import java.awt.image.BufferedImage
import java.io.ByteArrayOutputStream
import java.nio.file.{Files, Path}
import javax.imageio.ImageIO

import org.apache.mxnet._
import org.apache.mxnet.MXRecordIO.{IORead, IOWrite, IRHeader}

/** The files are those of src/test/python/make_iterator_files.py. */
class FileIteratorsSuite extends ScopedSuite {
  private val folder = checkout.resolve("scala-package/core/src/test/resources/iterator-files")

  private def photos(file: Path, settings: (String, Any)*): DataIter = IO.ImageRecordIter(
    Map("path_imgrec" -> file.toString, "data_shape" -> "(3,5,6)", "batch_size" -> "3") ++
      settings.map { case (key, value) => (key, value.toString) }
  )

  private def rows(text: String, settings: (String, String)*): DataIter = {
    val file = Files.writeString(tempDir().resolve("rows.csv"), text)
    IO.CSVIter(Map("data_csv" -> file.toString, "data_shape" -> "(2,)", "batch_size" -> "2") ++ settings)
  }

  /** It leaves nothing loading, which the check for leaks would see. */
  private def pass(batches: DataIter): Vector[Float] = {
    batches.reset()
    batches.toVector.flatMap(_.data.head.toArray)
  }

  /** Records of photos in one colour. */
  private def plain(colour: Int, count: Int): Path = {
    val (image, png) = (new BufferedImage(8, 8, BufferedImage.TYPE_INT_RGB), new ByteArrayOutputStream)
    image.setRGB(0, 0, 8, 8, Array.fill(64)(colour), 0, 8)
    ImageIO.write(image, "png", png)
    val file = tempDir().resolve("plain.rec")
    val records = new MXRecordIO(file.toString, IOWrite)
    for (id <- 0 until count)
      records.writeBytes(MXRecordIO.packBytes(IRHeader(0, Array(1f), id, 0), png.toByteArray))
    records.close()
    file
  }

  test("batches, labels, padding and augmentations are MXNet's") {
    val recorded = NDArray.load2Map(folder.resolve("batches.params").toString)
    val problems =
      for (call <- recorded.keys.toVector.filter(_.startsWith("pad ")).map(_.drop(4)).sorted) yield {
        val settings = call.split(' ').toVector.tail.map(_.split('=')).map { pair =>
          (pair(0), if (Files.exists(folder.resolve(pair(1)))) folder.resolve(pair(1)).toString else pair(1))
        }
        val iterator = IO.createIterator(call.split(' ').head, settings.toMap)
        val first = iterator.toVector
        if (!call.startsWith("Image")) iterator.reset()
        val batches = first ++ iterator
        val (data, labels) = (recorded(s"data $call"), recorded(s"label $call"))
        assertEquals(batches.map(_.pad.toFloat), recorded(s"pad $call").toArray.toVector, call)
        assertEquals(iterator.provideDataDesc.toVector, Vector(DataDesc("data", data.shape.drop(1))), call)
        assertEquals(
          iterator.provideLabelDesc.toVector,
          Vector(DataDesc("label", labels.shape.drop(1))),
          call
        )
        assertEquals(batches.flatMap(_.label.head.toArray), labels.toArray.toVector, call)
        // OpenCV filters and turns to grey in fixed point.
        val allowed = if (Seq("resize", "rotate", "ratio", "(1,5,6)").exists(call.contains)) 1f else 1e-5f
        val error =
          batches.flatMap(_.data.head.toArray).zip(data.toArray).map { case (a, b) => (a - b).abs }.max
        Some(s"$call is off by $error").filter(_ => error > allowed)
      }
    assertEquals(problems.flatten, Vector.empty[String])
  }

  test("a seed repeats shuffling and augmentation on any number of threads, and each pass differs") {
    def passes(threads: Int) = {
      val flags = Seq("shuffle", "rand_crop", "rand_mirror").map((_, 1))
      val amounts = Seq("brightness", "contrast", "saturation", "pca_noise", "max_shear_ratio").map((_, 0.2))
      val batches =
        photos(folder.resolve("photos.rec"), flags ++ amounts :+ ("preprocess_threads" -> threads): _*)
      (pass(batches), pass(batches), batches.getIndex().sorted.toList)
    }
    val (first, second, ids) = passes(1)
    assertEquals(passes(2), (first, second, ids))
    assertNotEquals(first, second)
    assertEquals(ids, List(10L, 11L, 12L))
  }

  test("each change of colour alters its own quality, within its limit") {
    val file = plain(0xa05028, 30)
    def colours(setting: (String, Any)*) =
      pass(photos(file, setting: _*)).grouped(90).toVector.map(v => (v(0), v(30), v(60)))
    assertEquals(
      colours("random_resized_crop" -> 1, "min_random_area" -> 0.3).distinct,
      Vector((160f, 80f, 40f))
    )
    val brighter = colours("brightness" -> 0.5)
    for ((red, green, _) <- brighter) assert(red >= 80 && red <= 240 && (red - 2 * green).abs <= 1)
    val saturated = colours("saturation" -> 0.5)
    for ((red, green, blue) <- saturated)
      assertEqualsDouble(0.299 * red + 0.587 * green + 0.114 * blue, 99.36, 0.5)
    val turned = colours("random_h" -> 5)
    for ((red, green, blue) <- turned) assert(red == 160 && blue == 40 && (green - 80).abs <= 20)
    val lighter = colours("random_l" -> 20)
    for ((red, _, blue) <- lighter) assertEqualsFloat((red + blue) / 2, 100f, 20f)
    for (drawn <- Seq(brighter, saturated, turned, lighter)) assert(drawn.distinct.length > 4)
  }

  test("a missing mean image is worked out and saved") {
    val mean = tempDir().resolve("mean.bin")
    assertEquals(pass(photos(plain(0x030201, 3), "mean_img" -> mean)).distinct, Vector(0f))
    assertEquals(NDArray.load2Map(mean.toString)("mean_img").toArray.distinct.toList, List(3f, 2f, 1f))
  }

  test("a damaged record is named with its file and offset") {
    val whole = Files.readAllBytes(folder.resolve("photos.rec"))
    val second = Files.readAllLines(folder.resolve("photos.idx")).get(1).split('\t')(1).toInt
    val damages =
      Seq(whole.take(second + 50), whole.updated(second, 0: Byte), whole.updated(second + 33, 0: Byte))
    for (bytes <- damages) {
      val file = Files.write(tempDir().resolve("bad.rec"), bytes)
      assertMentions(intercept[MXNetError](pass(photos(file))), "bad.rec", s"offset $second")
    }
    assertMentions(
      intercept[MXNetError](pass(photos(folder.resolve("photos.rec"), "label_width" -> 2))),
      "label_width"
    )
  }

  test("CSV as spreadsheets save it gives the same rows, and a bad value is located") {
    val forms = Seq(
      "1,2.5\n3,4",
      "\ufeffx,y\r\n\"1\",\"2.5\"\r\n,\r\n3, 4,\r\n",
      "Title\rx;y\r1;2.5\r3;4\r",
      "1\t2.5\n\n3\t4\n"
    )
    for (text <- forms) assertEquals(pass(rows(text)), Vector(1f, 2.5f, 3f, 4f), text)
    assertMentions(intercept[MXNetError](pass(rows("1;2\r\n3;4,5\r\n"))), "rows.csv, line 2", "'4,5'")
    assertMentions(intercept[MXNetError](pass(rows("1,2\n3\n"))), "line 2", "1 values")
    val padded = rows("1,2\n3,4\n5,6", "round_batch" -> "False", "dtype" -> "int32").toVector.last
    assertEquals((padded.pad, padded.data.head.dtype), (1, DType.Int32))
  }

  test("records that hold the magic number are read and written as MXNet does") {
    val (original, copy) = (folder.resolve("parts.rec"), tempDir().resolve("copy.rec"))
    val (reader, writer) = (new MXRecordIO(original.toString, IORead), new MXRecordIO(copy.toString, IOWrite))
    val records = Iterator.continually(reader.read()).takeWhile(_ != null).toVector
    records.foreach(writer.write)
    Seq(reader, writer).foreach(_.close())
    assertEquals(records.map(_.length), Vector(0, 4, 13, 1))
    assertEquals(Files.readAllBytes(copy).toVector, Files.readAllBytes(original).toVector)
  }

  test("indexed records are found by key, and im2rec's unpack") {
    val theirs = new MXIndexedRecordIO(s"$folder/photos.idx", s"$folder/photos.rec", IORead)
    val (header, png) = MXRecordIO.unpack(theirs.readIdx(11))
    assertEquals(
      (header.id, header.label.toList, theirs.keys().toList),
      (11, List(3f), List[Any](10, 11, 12))
    )
    assertEquals(Image.imDecode(png.map(_.toByte).toArray, 1, true, None).shape, Shape(13, 10, 3))
    theirs.close()

    val prefix = tempDir().resolve("ours")
    val writer = new MXIndexedRecordIO(s"$prefix.idx", s"$prefix.rec", IOWrite)
    for (key <- Seq(5, 2))
      writer.writeIdx(key, MXRecordIO.pack(IRHeader(0, Array(-1.5f, 2f), key, 0), s"\u65e5 $key"))
    writer.close()
    val reader = new MXIndexedRecordIO(s"$prefix.idx", s"$prefix.rec", IORead)
    val (ours, text) = MXRecordIO.unpack(reader.readIdx(2))
    assertEquals((ours.label.toList, text), (List(-1.5f, 2f), "\u65e5 2"))
    reader.close()
  }
}
