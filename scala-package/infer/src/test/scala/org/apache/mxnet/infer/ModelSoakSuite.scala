package org.apache.mxnet.infer

import java.awt.image.BufferedImage
import java.nio.file.{Files, Path}

import org.apache.mxnet._
import org.apache.mxnet.ChildJvm.residentMegabytes
import org.apache.mxnet.infer.TestModels._
import org.apache.mxnet.internal.closing
import org.junit.experimental.categories.Category

/** Each scenario has a JVM of its own, with a heap of fixed size, so that only native memory can grow. */
@Category(Array(classOf[Slow]))
class ModelSoakSuite extends InferSpec {
  private val fixedHeap = Seq("-Xms96m", "-Xmx96m", "-XX:+AlwaysPreTouch")

  for ((scenario, flags) <- ModelSoak.Flags)
    test(scenario) {
      assume(Files.exists(Path.of("/proc/self/status")), "the resident size is read from /proc")
      val printed = ChildJvm.run(ModelSoak, fixedHeap ++ flags, Seq(scenario, tempDir().toString))
      assert(printed.contains("passed"), printed)
    }
}

object ModelSoak extends munit.Assertions {
  private val Predicting = "30,000 calls of predict without a scope leave memory flat"
  private val Alternating = "alternating batch sizes leave memory flat"
  private val Reopening = "500 rounds of open, use and close leave memory flat"
  private val Forgetting = "models that are never closed stay under the cap"
  private val Crowding = "200 request threads at once wait for memory, and all get their answer"
  private val Proportions = "six callers of DETR on photos of all proportions leave memory flat"
  private val Serial = "with one thread, none is started"

  val Flags: Seq[(String, Seq[String])] = Seq(
    Predicting -> Nil,
    Alternating -> Nil,
    Reopening -> Nil,
    Forgetting -> Seq(s"-Dremx.maxBytes=${100 << 20}"),
    Crowding -> Seq(s"-Dremx.maxBytes=${48 << 20}"),
    Proportions -> Nil,
    Serial -> Seq("-Dremx.threads=1")
  )

  private def assertFlat(rounds: Int)(round: Int => Unit): Unit = {
    (0 until rounds / 3).foreach(round)
    val (objects, resident) = (NativeMemory.liveObjects, residentMegabytes)
    (0 until rounds).foreach(round)
    assertEquals(NativeMemory.liveObjects, objects)
    assert(residentMegabytes < resident + 24, s"the process grew from $resident MB to $residentMegabytes MB")
  }

  /** 4 MB of weights that sum an input of 1,024 values into each of 1,024 outputs. */
  private def wide(folder: Path) = save(folder, Nil) {
    op("FullyConnected", Symbol.Variable("data"), Symbol.Variable("w"))(
      "num_hidden" -> 1024,
      "no_bias" -> true
    ) ->
      Map("w" -> NDArray.ones(1024, 1024))
  }

  private def openWide(prefix: String) =
    new Predictor(prefix, Vector(DataDesc("data", Shape(1, 1024), layout = "NC")))

  private def useWide(predictor: Predictor): Unit =
    assertEquals(predictor.predict(Vector(Array.fill(1024)(1f))).head.last, 1024f)

  private def threadNames = Path.of("/proc/self/task").toFile.listFiles.toSeq.flatMap { task =>
    scala.util.Try(Files.readString(task.toPath.resolve("comm")).trim).toOption
  }

  def main(args: Array[String]): Unit = {
    val folder = Path.of(args(1))
    val blobs = encode(twoBlobs)
    def detector() = Detector.open(blobDetector(folder), new ModelOptions().withSize(480, 480))
    args(0) match {
      case Predicting =>
        val predictor = new infer.javaapi.Predictor(new Predictor(mirror(folder), imageInput(1, 3, 32, 32)))
        assertFlat(30000)(i =>
          assertEquals(predictor.predict(Array(Array.fill(3072)(i.toFloat)))(0).last, i.toFloat)
        )
      case Alternating =>
        val predictor = new Predictor(mirror(folder), imageInput(1, 3, 32, 32))
        assertFlat(3000)(i =>
          withTemporaries(predictor.predictWithNDArray(Vector(NDArray.ones(1 + i % 23, 3, 32, 32))))
        )
      case Reopening =>
        val prefix = wide(folder)
        assertFlat(500)(_ => closing(openWide(prefix))(useWide))
      case Forgetting =>
        val prefix = wide(folder)
        val before = residentMegabytes
        for (_ <- 0 until 200) useWide(openWide(prefix))
        assert(residentMegabytes < before + 200, s"the process grew from $before MB to $residentMegabytes MB")
      case Crowding =>
        val shared = detector()
        assertEquals(
          Threads.inParallel(200)(_ => shared.detect(blobs).map(_.label)).distinct,
          Seq(Vector("blue", "red"))
        )
      case Proportions =>
        val (shared, random) = (Detector.detr(), new scala.util.Random(1))
        def peakOver(rounds: Int) = {
          val sizes = Vector.fill(6, rounds)((200 + random.nextInt(200), 200 + random.nextInt(200)))
          Threads.inParallel(6) { caller =>
            for ((width, height) <- sizes(caller))
              shared.detect(new BufferedImage(width, height, BufferedImage.TYPE_INT_RGB))
          }
          ChildJvm.peakResidentMegabytes
        }
        val (warm, late) = (peakOver(2), peakOver(20))
        println(s"at most $warm MB resident while warming up, and $late MB in all")
        assert(late <= 1.25 * warm)
      case Serial =>
        detector().detectEach(Iterator.fill(3)(Photo.encoded(blobs))) { (_, result) =>
          assertEquals(result.get.size, 2)
          // The one thread that frees forgotten objects does no work for a model.
          assertEquals(threadNames.filter(_.matches("remx-(worker|decoder).*")), Nil)
        }
      case other => fail(s"no such scenario: $other")
    }
    println("passed")
  }
}
