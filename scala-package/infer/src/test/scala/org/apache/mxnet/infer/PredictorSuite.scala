package org.apache.mxnet.infer

import java.nio.{ByteBuffer, ByteOrder}
import java.nio.file.{Files, Path}
import java.util.concurrent.CountDownLatch

import scala.util.Try

import org.apache.mxnet._
import org.apache.mxnet.infer.TestModels._
import org.apache.mxnet.internal.closing

class PredictorSuite extends InferSpec {
  private def withLinear[A](batch: Int = 1)(use: Predictor => A): A =
    closing(new Predictor(linear(tempDir()), linearInput(batch)))(use)

  private def answer(predictor: Predictor, x: Float, y: Float) =
    predictor.predict(Vector(Array(x, y))).head.toSeq

  test("predict takes one sample, whatever the descriptor's batch size") {
    withLinear(batch = 4) { predictor =>
      assertEquals(predictor.outputShapes, Vector("out_output" -> Shape(4, 3)))
      assertNoLeak(assertEquals(answer(predictor, 1, 2), Seq(1f, 2f, 13f)))
      assertRefused[IllegalArgumentException]("data", "(1,2)", "8 values")(
        predictor.predict(Vector(new Array[Float](8)))
      )
      assertRefused[IllegalArgumentException]("int[]")(predictor.predict(Vector(Array(1, 2))))
      assertRefused[IllegalArgumentException]("data", "0 arrays")(
        predictor.predict(Vector.empty[Array[Float]])
      )
    }
  }

  test("a float64 descriptor computes in float64") {
    val input = Vector(DataDesc("data", Shape(1, 2), DType.Float64, "NC"))
    closing(new Predictor(linear(tempDir()), input)) { predictor =>
      assertEquals(predictor.predict(Vector(Array(1e-12, 1.0))).head.toSeq, Seq(1e-12, 1.0, 1e-12 + 1 + 10))
    }
  }

  test("predictWithNDArray takes any batch size and dtype, and leaves its inputs alive") {
    withLinear() { predictor =>
      assertNoLeak(withTemporaries {
        for (dtype <- Seq(DType.Float32, DType.UInt8)) {
          val input = array(2, 2)(1, 2, 3, 4).asType(dtype)
          assertEquals(predictor.predictWithNDArray(Vector(input)), Vector(array(2, 3)(1, 2, 13, 3, 4, 17)))
          assert(!input.isDisposed)
        }
      })
    }
  }

  test("the constructor's predictor checks the axes after the batch, and Predictor.open's does not") {
    val prefix = meanColour(tempDir())
    withTemporaries {
      val larger = Vector(NDArray.ones(1, 3, 8, 8))
      closing(new Predictor(prefix, imageInput(1, 3, 4, 4))) { predictor =>
        assertRefused[IllegalArgumentException]("(1,3,8,8)", "(1,3,4,4)")(
          predictor.predictWithNDArray(larger)
        )
        sys.props("mxnet.disableShapeCheck") = "true"
        try assertEquals(predictor.predictWithNDArray(larger), Vector(NDArray.ones(1, 3)))
        finally sys.props -= "mxnet.disableShapeCheck"
      }
      closing(Predictor.open(ModelSource.prefix(prefix), Shape(1, 3, 4, 4), defaults)) { predictor =>
        assertEquals(predictor.predictWithNDArray(larger), Vector(NDArray.ones(1, 3)))
      }
    }
  }

  test("results belong to the caller's scope, and a model opened inside a scope outlives it") {
    val prefix = linear(tempDir())
    var predictor: Predictor = null
    var result: NDArray = null
    ResourceScope.using() {
      predictor = new Predictor(prefix, linearInput())
      result = predictor.predictWithNDArray(Vector(array(1, 2)(1, 2))).head
    }
    assert(result.isDisposed)
    closing(predictor)(open => assertEquals(answer(open, 3, 4), Seq(3f, 4f, 17f)))
  }

  test("a result is a copy, which later calls leave alone") {
    withLinear() { predictor =>
      withTemporaries {
        val results = (1 to 3).map(i => predictor.predictWithNDArray(Vector(array(1, 2)(i.toFloat, 0))).head)
        assertEquals(results.map(_.toArray.head), Vector(1f, 2f, 3f))
      }
    }
  }

  test("closing frees the model, twice is harmless, and later calls throw") {
    val prefix = linear(tempDir())
    assertNoLeak {
      val predictor = new Predictor(prefix, linearInput())
      answer(predictor, 1, 2)
      predictor.close()
      predictor.close()
      assertRefused[IllegalStateException](prefix)(answer(predictor, 1, 2))
    }
  }

  test("a forgotten model is freed") {
    val prefix = linear(tempDir())
    val before = NativeMemory.liveObjects
    answer(new Predictor(prefix, linearInput()), 1, 2)
    val freed = Iterator.range(0, 200).exists { _ =>
      System.gc()
      Thread.sleep(20)
      NativeMemory.liveObjects <= before
    }
    assert(freed, NativeMemory.report)
  }

  test("threads with differing batch sizes each get their own answer") {
    withLinear() { predictor =>
      assertNoLeak(Threads.inParallel(8) { thread =>
        for (call <- 0 until 100) withTemporaries {
          val (batch, x) = (1 + (thread + call) % 4, thread * 1000f + call)
          val output = predictor.predictWithNDArray(Vector(NDArray.full(Shape(batch, 2), x))).head
          assertEquals(output.toArray.toSeq, Seq.fill(batch)(Seq(x, x, 2 * x + 10)).flatten)
          assertEquals(answer(predictor, x, 1), Seq(x, 1f, x + 11))
        }
      })
    }
  }

  test("closing while eight threads predict gives each call the right answer or IllegalStateException") {
    val prefix = linear(tempDir())
    for (_ <- 0 until 10) assertNoLeak {
      val predictor = new Predictor(prefix, linearInput())
      val underWay = new CountDownLatch(50)
      Threads.inParallel(9) { thread =>
        if (thread == 8) {
          underWay.await()
          predictor.close()
        } else
          intercept[IllegalStateException] {
            while (true) {
              underWay.countDown()
              assertEquals(answer(predictor, thread.toFloat, 1), Seq(thread.toFloat, 1f, thread + 11f))
            }
          }
      }
    }
  }

  test("1,000 failed calls leave nothing behind") {
    closing(Predictor.open(ModelSource.prefix(linear(tempDir())), Shape(1, 2), defaults)) { predictor =>
      closing(NDArray.ones(1, 5)) { wrong =>
        assertNoLeak(
          for (_ <- 0 until 1000) intercept[MXNetError](predictor.predictWithNDArray(Vector(wrong)))
        )
      }
      assertEquals(answer(predictor, 1, 2), Seq(1f, 2f, 13f))
    }
  }

  test("the epoch picks the params file") {
    val prefix = linear(tempDir(), epoch = 12)
    closing(new Predictor(prefix, linearInput(), epoch = Some(12)))(p =>
      assertEquals(answer(p, 0, 0).last, 10f)
    )
    assertRefused[MXNetError]("model-0000.params")(new Predictor(prefix, linearInput()))
  }

  test("descriptors and contexts are checked") {
    val prefix = linear(tempDir())
    assertRefused[IllegalArgumentException]("batch axis")(
      new Predictor(prefix, Vector(DataDesc("data", Shape(1, 2))))
    )
    assertRefused[IllegalArgumentException]("descriptor")(new Predictor(prefix, Vector.empty))
    assertRefused[MXNetError]("photo")(
      new Predictor(prefix, Vector(DataDesc("photo", Shape(1, 2), layout = "NC")))
    )
    assertRefused[MXNetError]("gpu")(new Predictor(prefix, linearInput(), Context.gpu(Context.numGpus)))
  }

  for (file <- Seq("model-symbol.json", "model-0000.params"))
    test(s"a missing, empty or truncated $file is an error that names it") {
      val folder = tempDir()
      val prefix = linear(folder)
      val bytes = Files.readAllBytes(folder.resolve(file))
      for (length <- Seq(0, 1, bytes.length / 2, bytes.length - 3)) {
        Files.write(folder.resolve(file), bytes.take(length))
        assertRefused[MXNetError](file)(new Predictor(prefix, linearInput()))
      }
      Files.delete(folder.resolve(file))
      assertRefused[MXNetError](file)(new Predictor(prefix, linearInput()))
    }

  test("a size field larger than its file is refused") {
    val prefix = linear(tempDir())
    val file = Path.of(s"$prefix-0000.params")
    val original = Files.readAllBytes(file)
    val (arrayCount, firstExtent) = (16, 36)
    for (offset <- Seq(arrayCount, firstExtent); size <- Seq(1L << 30, 1L << 62)) {
      Files.write(
        file,
        ByteBuffer.wrap(original.clone).order(ByteOrder.LITTLE_ENDIAN).putLong(offset, size).array
      )
      assertRefused[MXNetError]("model-0000.params")(new Predictor(prefix, linearInput()))
    }
  }

  test("a missing or misshapen weight is an error when the model opens") {
    val missing = linear(tempDir(), linearWeights - "fc_bias")
    assertRefused[MXNetError]("fc_bias", missing)(new Predictor(missing, linearInput()))
    val misshapen = linear(tempDir(), linearWeights + ("fc_bias" -> array(4)(1, 2, 3, 4)))
    assertRefused[MXNetError]("fc_bias", "(4)", misshapen)(new Predictor(misshapen, linearInput()))
  }

  test("all unsupported operators are named in one message") {
    val prefix = linear(tempDir())
    val file = Path.of(s"$prefix-symbol.json")
    val json = Files.readString(file)
    Files.writeString(
      file,
      json.replace("FullyConnected", "WarpCTC").replace("LinearRegressionOutput", "Oddity")
    )
    assertRefused[MXNetError]("WarpCTC", "Oddity")(new Predictor(prefix, linearInput()))
  }

  test("a model opens from bytes, and damaged bytes are refused") {
    val prefix = linear(tempDir())
    val json = Files.readAllBytes(Path.of(s"$prefix-symbol.json"))
    val params = Files.readAllBytes(Path.of(s"$prefix-0000.params"))
    def open(source: ModelSource) = Predictor.open(source, Shape(1, 2), defaults.withThreads(1))
    closing(open(ModelSource.bytes(json, params)))(p => assertEquals(answer(p, 1, 1).last, 12f))
    assertRefused[MXNetError]("symbol.json", "given as bytes")(open(ModelSource.bytes(params, json)))
    for (length <- params.indices) assert(Try(open(ModelSource.bytes(json, params.take(length)))).isFailure)
  }
}
