package org.apache.mxnet.spark

import java.io.RandomAccessFile
import java.nio.file.{Files, Path}

import org.apache.mxnet.internal.closing
import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.sql.types.BinaryType

import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.{PhotoEmbedder, TestModels, TinyNetwork}

/** Every kind of model, on the driver's disk and on another Hadoop file system. */
class ModelLocationSuite extends SparkSpec {
  private val photo = ColourEmbedding.photo(10, 20, 30)
  private lazy val input = frame(BinaryType, Seq(photo))

  private def embedding(location: String) = new ImageEmbedding().setModel(location)

  private def vectors(stage: ImageEmbedding) = column(stage.transform(input), "embedding")

  for (scheme <- Seq("", "probe://store")) {
    val where = if (scheme.isEmpty) "on disk" else "in a store"

    test(s"an ONNX model $where is found by its folder or its file, and saved whole") {
      val folder = ColourEmbedding.saveTo(Files.createDirectory(tempDir().resolve("50% a:b")))
      val want = Seq[Any](Vectors.dense(11, 22, 33))
      assertEquals(vectors(embedding(s"$scheme$folder/onnx/model.onnx")), want)
      val saved = tempDir().resolve("stage").toString
      embedding(s"$scheme$folder/").save(saved)
      Files.delete(Path.of(folder, "onnx/weights/shift.data"))
      assertEquals(vectors(ImageEmbedding.load(saved)), want)
      assertRefused[MXNetError]("shift.data")(embedding(scheme + folder).write.overwrite().save(saved))
      assertEquals(ImageEmbedding.load(saved).getModel, s"$scheme$folder/")
    }

    test(s"safetensors $where give the library's vector") {
      val folder = new TinyNetwork("resnet").save(tempDir())
      val options = defaults.withSize(32, 32).withMean(0, 0, 0).withStd(1, 1, 1)
      val want = closing(PhotoEmbedder.open(folder, options))(_.embed(photo))
      val stage = TestSpark.rawPixels(embedding(scheme + folder)).setInputShape(Array(3, 32, 32))
      val got = stage.transform(input).head().getAs[org.apache.spark.ml.linalg.Vector]("embedding")
      assertClose(got.toArray.toSeq.map(_.toFloat), want.toSeq, 1e-4)
    }

    test(s"a checkpoint $where is found by its prefix or its folder, with its labels") {
      val want = expected(Seq(TestSpark.photo(1)))
      val photos = frame(BinaryType, Seq(TestSpark.photo(1)))
      for (location <- Seq(blobs, Path.of(blobs).getParent.toString))
        assertEquals(column(detection.setModel(scheme + location).transform(photos), "detections"), want)
    }

    test(s"what is no model $where says so") {
      val folder = tempDir()
      def refused(location: Any, words: String*) =
        assertRefused[MXNetError](words: _*)(embedding(scheme + location).transform(input))
      refused(folder.resolve("absent.onnx"), "absent.onnx", "no such file")
      refused(folder, "holds neither")
      refused(Files.writeString(folder.resolve("notes.txt"), "text"), "notes.txt is no model")
      TestModels.linear(folder)
      Files.writeString(folder.resolve("other.onnx"), "")
      refused(folder, "several models", "other.onnx")
    }

    test(s"a file of 2 GiB $where is refused before it is read") {
      val folder = ColourEmbedding.saveTo(tempDir())
      closing(new RandomAccessFile(s"$folder/onnx/weights/shift.data", "rw"))(_.setLength(1L << 31))
      assertRefused[IllegalArgumentException]("shift.data", "2 GiB", "all_tensors_to_one_file")(
        embedding(scheme + folder).transform(input)
      )
    }
  }

  test("external data that links out of the model's folder is not shipped, but a hub cache's is") {
    val repository = tempDir().resolve("models--owner--name")
    val folder = ColourEmbedding.saveTo(repository.resolve("snapshots/commit"))
    val data = Path.of(folder, "onnx/weights/shift.data")
    def moveTo(place: Path) = {
      val moved = Files.move(data.toRealPath(), Files.createDirectories(place).resolve("data"))
      Files.deleteIfExists(data)
      Files.createSymbolicLink(data, moved)
    }
    moveTo(repository.resolve("blobs"))
    assertEquals(vectors(embedding(s"file:$folder")), Seq[Any](Vectors.dense(11, 22, 33)))
    moveTo(tempDir())
    assertRefused[MXNetError]("shift.data", "leads out")(embedding(folder).transform(input))
  }

  test("a hub name without its scheme is pointed out") {
    assertRefused[MXNetError]("hf://owner/name")(embedding("owner/name").transform(input))
  }
}
