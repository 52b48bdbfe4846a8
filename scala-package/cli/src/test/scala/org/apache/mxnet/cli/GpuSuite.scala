package org.apache.mxnet.cli

import java.nio.file.{Files, Path}

import org.apache.mxnet._
import org.apache.mxnet.ResourceScope.using
import org.apache.mxnet.gpukit.GpuCheck
import org.apache.mxnet.infer._
import org.apache.mxnet.internal.closing
import org.apache.mxnet.module.Module

/** The GPU path from the JVM, on the emulator of docs/gpu.md. It has two devices of 4 GB. */
class GpuSuite extends RemxSuite {
  private def emulator: Path = {
    val folder = checkout.resolve("target/gpu/emulator")
    assume(!isWindows, "GPUs need Linux")
    assume(Files.exists(folder), "`make gpu-test` has not built the emulator")
    folder
  }

  private def flags(cudaPath: Path) =
    ChildJvm.QuickStart ++ Seq(
      "-Xcheck:jni",
      s"-Dremx.cuda.path=$cudaPath",
      s"-Dremx.cuda.cache=$cudaPath/cache"
    )

  for (program <- GpuPrograms.All.keys) test(program) {
    ChildJvm.run(GpuPrograms, flags(emulator), Seq(program, tempDir().toString))
  }

  test("photos are resized, batched and freed on a device as the kit demands") {
    val served = ChildJvm.run(GpuCheck, flags(emulator), Seq("serving", tempDir().toString))
    assertEquals(served.linesIterator.count(_.startsWith("ok ")), 4, served)
    ChildJvm.run(GpuCheck, flags(emulator) :+ "-Xmx32m", Seq("soak", tempDir().toString, "40"))
  }

  test("device arrays go through a predictor although the host has no room for them") {
    ChildJvm.run(LargeDeviceArrays, flags(emulator) :+ "-Dremx.maxBytes=2m", Seq(tempDir().toString))
  }

  test("inspect --plan --gpu names the host's steps, with a device and with none") {
    val model = TestModels.save(tempDir(), Nil) {
      val sums = TestModels.op("FullyConnected", Symbol.Variable("data"), Symbol.Variable("w"))(
        "num_hidden" -> 2,
        "no_bias" -> true
      )
      Symbol.createFromListedSymbols("_linalg_potrf", "root")(Array(sums)) ->
        Map("w" -> TestModels.array(2, 2)(1, 0, 0, 1))
    }
    val inspect = Seq("inspect", model, "--plan", "--gpu", "0", "--input", "data=2x2")
    for (jvmFlags <- Seq(ChildJvm.QuickStart, flags(emulator))) {
      val lines = ChildJvm.run(Main, jvmFlags, inspect).linesIterator.toVector
      assertEquals(
        lines.filter(_.startsWith("host steps")),
        Vector("host steps: root (_linalg_potrf)"),
        lines
      )
    }
  }

  test("--version names each device") {
    val version = ChildJvm.run(Main, flags(emulator), Seq("--version"))
    assert(version.contains("GPUs: gpu(0) an emulator, gpu(1) an emulator"), version)
  }

  test("detect --gpu prints what the CPU finds, and never falls back to it") {
    val photo = Files.write(tempDir().resolve("blobs.png"), TestModels.encode(TestModels.twoBlobs))
    val detect =
      Seq("detect", photo.toString, "--model", TestModels.blobDetector(tempDir()), "--size", "32x16")
    def outcome(more: String*) = ChildJvm.attempt(Main, flags(emulator), detect ++ more)
    assertEquals(outcome("--gpu", "1", "--precision", "tf32"), outcome().copy(status = 0))
    val absent = outcome("--gpu", "2")
    assert(absent.status == 1 && absent.output.contains("gpu(2)"), absent)
  }
}

object LargeDeviceArrays extends munit.Assertions {
  def main(args: Array[String]): Unit = using() {
    val linear = TestModels.linear(Path.of(args(0)))
    closing(Predictor.open(linear, new ModelOptions().withGpu(0))) { predictor =>
      val outputs = predictor.predictWithNDArray(Vector(NDArray.ones(Context.gpu(), 300000, 2))).head
      assertEquals((outputs.context, outputs.at(-1).toArray.toSeq), (Context.gpu(), Seq(1f, 1f, 12f)))
    }
  }
}

/** Each needs a process in which the driver has not been looked for yet. */
object GpuPrograms extends munit.Assertions {
  private val (gpu, cpu) = (Context.gpu(), Context.cpu())

  val All: Map[String, Path => Unit] = Map(
    "arrays move between devices, and do not mix" -> arrays,
    "a lack of device memory frees forgotten arrays before it throws" -> (_ => shortage()),
    "an ONNX model's batches get a mask for each photo" -> masks,
    "executors, modules, predictors and detectors run on a device" -> models
  )

  def main(args: Array[String]): Unit = {
    assertEquals(Context.numGpus, 2)
    using()(All(args(0))(Path.of(args(1))))
    assertEquals((NativeMemory.liveObjects, NativeMemory.liveBytes), (0L, 0L))
  }

  private def assertOn(context: Context, array: NDArray)(values: Float*): Unit =
    assertEquals((array.context, array.toArray.toSeq), (context, values))

  private def arrays(folder: Path): Unit = {
    val x = NDArray.array(Array(1f, 2f, 3f, 4f), Shape(2, 2), gpu)
    assertEquals(NativeMemory.liveBytes, 16L)
    val product = using()(NDArray.dot(x + 1f, x).head)
    assertOn(gpu, product)(11, 16, 19, 28)
    product.slice(1).set(Array(5f, 6f))
    product += x
    assertOn(Context.gpu(1), product.copyTo(Context.gpu(1)))(12, 18, 8, 10)
    assertOn(cpu, x.asInContext(cpu))(1, 2, 3, 4)
    assertOn(gpu, NDArray.ones(2, 2).copyTo(product))(1, 1, 1, 1)
    assertOn(gpu, gpu.withScope(NDArray.arange(3f)))(0, 1, 2)
    assertOn(gpu, (x.asType(DType.Int32) * 2f).T)(2, 6, 4, 8)

    val file = folder.resolve("x.params").toString
    NDArray.save(file, Map("x" -> x))
    assertEquals(NDArray.load2Map(file)("x").toArray.toSeq, Seq(1f, 2f, 3f, 4f))

    assert(intercept[MXNetError](x + NDArray.ones(2, 2)).getMessage.contains("gpu(0)"))
    val queued = x * 2f
    x.dispose()
    intercept[IllegalStateException](x.toArray)
    NDArray.waitall()
    assertOn(gpu, queued)(2, 4, 6, 8)
  }

  private def shortage(): Unit = {
    assertEquals(ResourceScope.detached(NDArray.ones(gpu, 1000)).size, 1000)
    assert(intercept[MXNetError](NDArray.zeros(gpu, 1 << 20, 1 << 20)).getMessage.contains("gpu(0)"))
    assertEquals(NativeMemory.liveBytes, 0L)
    assertOn(gpu, NDArray.ones(gpu, 2) + 1f)(2, 2)
  }

  private def masks(folder: Path): Unit = {
    import OnnxModels._
    val model = save(folder.resolve("model.onnx"))(
      input("pixel_values", Seq(-1, 3, 1, 1)),
      input("pixel_mask", Seq(-1, 1, 1), Int64),
      node("Cast pixel_mask -> mask", "to" -> Float32),
      node("Flatten mask -> ones"),
      node("Flatten pixel_values -> colours"),
      node("Concat colours ones -> image_embeds", "axis" -> 1),
      output("image_embeds", Seq(-1, 4))
    )
    val options = new ModelOptions().withSize(1, 1).withMean(0, 0, 0).withStd(1, 1, 1).withGpu(0)
    val photos = Iterator.tabulate(48)(index => Photo.bgr(Array[Byte](1, 2, index.toByte), 1, 1, 3))
    var answers = Vector.empty[Seq[Float]]
    closing(PhotoEmbedder.open(model, options)) {
      _.embedEach(photos) { (_, answer) =>
        // Only full batches have taken all photos by the second.
        assertEquals(photos.hasNext, answers.size < 16)
        answers :+= answer.get.toSeq
      }
    }
    assertEquals(answers, Vector.tabulate(48)(index => Seq(index.toFloat, 2f, 1f, 1f)))
  }

  private def models(folder: Path): Unit = {
    val linear = TestModels.linear(Files.createDirectory(folder.resolve("linear")))
    val sample = NDArray.array(Array(1f, 2f), Shape(1, 2))

    val executor = Networks.linear().simpleBind(gpu, shapeDict = Map("data" -> Shape(1, 2)))
    executor.copyParamsFrom(Networks.linearParams())
    executor.forward(false, "data" -> sample)
    assertOn(gpu, executor.outputs(0))(15, 31)

    closing(Module.loadCheckpoint(linear, 0, labelNames = null, contexts = Array(gpu))) { module =>
      module.bind(TestModels.linearInput(), forTraining = false)
      assertOn(gpu, module.predict(new DataBatch(Vector(sample), null, null, 0)).head)(1, 2, 13)
    }

    closing(new Predictor(linear, TestModels.linearInput(), gpu)) { predictor =>
      for (input <- Seq(sample, sample.copyTo(gpu), sample))
        assertOn(gpu, predictor.predictWithNDArray(Vector(input)).head)(1, 2, 13)
      assertEquals(predictor.predict(Vector(Array(3f, 4f))).head.toSeq, Seq(3f, 4f, 17f))
    }

    val (blobs, options) = (TestModels.blobDetector(folder), new ModelOptions().withSize(32, 16))
    val found = Seq(options, options.withGpu(0)).map { placed =>
      closing(Detector.open(blobs, placed))(_.detect(TestModels.twoBlobs).toVector)
    }
    assertEquals((found(0).size, found(1)), (2, found(0)))
    closing(new ObjectDetector(blobs, TestModels.imageInput(1, 3, 16, 32), gpu)) { detector =>
      assertEquals(detector.imageObjectDetect(TestModels.twoBlobs, Some(1)).head.map(_._1), Vector("blue"))
    }
  }
}
