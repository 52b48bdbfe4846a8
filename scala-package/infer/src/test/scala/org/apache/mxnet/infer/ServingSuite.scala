package org.apache.mxnet.infer

import java.lang.management.ManagementFactory
import java.nio.file.Files
import java.time.Duration
import java.util.concurrent._
import javax.management.ObjectName

import scala.reflect.ClassTag

import jdk.jfr.Recording
import jdk.jfr.consumer.RecordingFile

import org.apache.mxnet._
import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.infer.ServingModels.{grey, Options}
import org.apache.mxnet.internal.closing

/** Timeouts, interrupts, the queue, batches and monitoring. */
class ServingSuite extends InferSpec {
  private lazy val endless = ServingModels.endless(tempDir())
  private lazy val meanColour = ServingModels.meanColour(tempDir())
  private val (quick, stuck, broken) = (grey(0), grey(1), Photo.encoded(Array[Byte](1, 2, 3)))
  private val briefly = new CallOptions().withTimeout(Duration.ofMillis(30))
  private val patiently = new CallOptions().withTimeout(Duration.ofDays(365L * 1000))
  private val zeros = Seq.fill(48)(0f)

  private def serving(options: ModelOptions = Options.withWorkers(1))(use: PhotoEmbedder => Unit): Unit =
    assertNoLeak(closing(PhotoEmbedder.open(endless, options))(use))

  private def scoring(options: ModelOptions)(use: PhotoClassifier => Unit): Unit =
    assertNoLeak(closing(PhotoClassifier.open(meanColour, options.withSoftmax(false)))(use))

  private def answer[A](future: Future[A]): A = future.get(1, TimeUnit.MINUTES)

  private def assertFails[E <: Throwable: ClassTag](future: Future[_])(implicit at: munit.Location): Unit =
    intercept[E](throw intercept[ExecutionException](answer(future)).getCause): Unit

  private def eventually(condition: => Boolean)(implicit at: munit.Location): Unit =
    assert((1 to 6000).exists(_ => condition || { Thread.sleep(10); false }))

  private def beans(model: String) = ManagementFactory.getPlatformMBeanServer
    .queryNames(new ObjectName(s"org.apache.mxnet:name=${ObjectName.quote(model)},*"), null)
    .asScala
    .toList

  test("a timeout stops a call and a series, leaves the thread unmarked, and the model usable") {
    for (threads <- Seq(1, 2)) serving(Options.withThreads(threads)) { embedder =>
      assertRefused[CallTimeoutException]("30 ms", "endless.onnx")(embedder.embed(stuck, briefly))
      assertRefused[CallTimeoutException]()(embedder.embedAll(Seq(broken, stuck, quick), briefly))
      assert(!Thread.currentThread.isInterrupted)
      assertEquals(embedder.embed(quick, patiently).toSeq, zeros)
      intercept[UnreadableImageException](embedder.embed(broken, patiently))
      assertEquals(embedder.metrics.getTimeouts, 2L)
    }
  }

  test("an interrupt stops a call with or without a timeout, and the thread stays marked") {
    serving() { embedder =>
      for (options <- Seq(new CallOptions(), patiently)) {
        val call = new FutureTask[Boolean](() => {
          intercept[CallInterruptedException](embedder.embed(stuck, options))
          intercept[CallInterruptedException](embedder.embedAll(Seq(broken), options))
          Thread.currentThread.isInterrupted
        })
        val thread = new Thread(call)
        thread.start()
        eventually(embedder.metrics.getActiveCalls == 1)
        thread.interrupt()
        assert(answer(call))
      }
      assertEquals(embedder.embed(quick).toSeq, zeros)
    }
  }

  test("a predictor's timed call stops, or gives arrays that belong to the caller's scope") {
    assertNoLeak(closing(Predictor.open(endless)) { predictor =>
      predictor.warmUp()
      closing(new ResourceScope) { scope =>
        val ones = NDArray.ones(1, 3, 4, 4)
        intercept[CallTimeoutException](predictor.run(Map("pixels" -> ones), briefly))
        assert(scope.contains(predictor.run(Map("pixels" -> ones * 0f), patiently)("pooler_output")))
      }
      assertEquals((predictor.metrics.getCalls, predictor.metrics.getFailures), (2L, 1L))
    })
  }

  test("a full queue refuses at once, and cancelling frees a place or a worker") {
    serving(Options.withWorkers(1).withQueueLimit(2)) { embedder =>
      val (running, first, second) =
        (embedder.embedAsync(stuck), embedder.embedAsync(stuck), embedder.embedAsync(quick))
      intercept[RejectedExecutionException](embedder.embedAsync(quick))
      assertEquals((embedder.metrics.getQueueLength, embedder.metrics.getRefusals), (2, 1L))
      first.cancel(true)
      val third = embedder.embedAsync(broken)
      running.cancel(false)
      assertEquals(answer(second).toSeq, zeros)
      assertFails[UnreadableImageException](third)
      assertEquals((embedder.metrics.getCalls, embedder.metrics.getActiveCalls), (4L, 0))
    }
  }

  test("a timeout ends a call that waits, and one that runs") {
    serving() { embedder =>
      val running = embedder.embedAsync(stuck)
      assertFails[CallTimeoutException](embedder.embedAsync(quick, briefly))
      assertEquals(embedder.metrics.getQueueLength, 0)
      running.cancel(true)
      assertFails[CallTimeoutException](embedder.embedAsync(stuck, briefly))
      assertEquals(answer(embedder.embedAsync(quick)).toSeq, zeros)
    }
  }

  test("a callback may wait for another call, and may close the model") {
    serving() { embedder =>
      val running = embedder.embedAsync(stuck)
      val nested = embedder.embedAsync(quick).thenApply[Array[Float]] { _ =>
        try embedder.embedAsync(quick).join()
        finally embedder.close()
      }
      running.cancel(true)
      assertEquals(answer(nested).toSeq, zeros)
    }
  }

  test("close settles every future, and leaves no thread and no bean") {
    def threads =
      Thread.getAllStackTraces.keySet.asScala.filter(_.getName.matches("remx-(call|timeout)")).toSet
    val before = threads
    serving() { embedder =>
      val pending = Seq.fill(3)(embedder.embedAsync(stuck, patiently))
      assertEquals(beans(endless).size, 1)
      embedder.close()
      assert(pending.forall(_.isDone))
      pending.foreach(assertFails[IllegalStateException](_))
      assertEquals((threads -- before, beans(endless)), (Set.empty[Thread], Nil))
      intercept[IllegalStateException](embedder.embedAsync(quick))
      intercept[IllegalStateException](embedder.embed(quick, patiently))
    }
  }

  test("calls share a batch, each with its own options, whatever becomes of the others") {
    scoring(Options.withBatching(4, Duration.ofDays(1))) { classifier =>
      val first = classifier.classifyAsync(grey(10), new CallOptions().withClasses("blue"))
      classifier.classifyAsync(grey(20)).cancel(true)
      val others = Seq(broken, grey(30), grey(40)).map(classifier.classifyAsync(_))
      assertEquals(answer(first).toList, List(Classification("blue", 2, 10)))
      assertFails[UnreadableImageException](others.head)
      assertEquals(
        others.tail.map(answer(_).map(_.score).toList),
        Seq(List(30f, 30f, 30f), List(40f, 40f, 40f))
      )
      assertEquals(classifier.metrics.getBatchedCalls, 2L)
    }
    scoring(Options.withBatching(4, Duration.ofMillis(5))) { classifier =>
      assertEquals(answer(classifier.classifyAsync(grey(7))).head.score, 7f)
    }
  }

  test("a model that mixes its photos gets no batch") {
    import OnnxModels._
    val file = save(tempDir().resolve("mixing.onnx"))(
      input("pixels", Seq(-1, 3, 4, 4)),
      node("Flatten pixels -> flat"),
      node("ReduceMax flat -> highest"),
      node("Sub flat highest -> pooler_output"),
      output("pooler_output", Seq(-1, 48))
    )
    closing(PhotoEmbedder.open(file, Options.withBatching(2, Duration.ofDays(1)))) { embedder =>
      assertEquals(Seq(9, 99).map(n => embedder.embedAsync(grey(n))).map(answer(_).toSeq), Seq(zeros, zeros))
      assertEquals(embedder.metrics.getBatchedCalls, 0L)
    }
  }

  test("a long series is batched on the CPU, unless that is turned off") {
    val levels = Vector.tabulate(275)(_ % 200 + 1)
    val cases = Seq(
      Options.withThreads(1) -> 18L,
      Options.withThreads(2) -> 18L,
      Options.withBatching(1, Duration.ZERO) -> 0L
    )
    for ((options, batched) <- cases) scoring(options) { classifier =>
      assertEquals(
        classifier.classifyAll(levels.map(grey)).map(_.get.head.score).toVector,
        levels.map(_.toFloat)
      )
      assertEquals(classifier.metrics.getBatchedCalls, batched)
    }
  }

  test("JMX shows each model under any name, and keeps none alive") {
    val prefix = ServingModels.meanColour(Files.createDirectory(tempDir().resolve("a,b=c")))
    closing(PhotoClassifier.open(prefix, Options)) { classifier =>
      classifier.warmUp()
      classifier.classifyAll(Seq(quick, broken, quick))
      val name = beans(prefix).head
      def shown(attribute: String) =
        ManagementFactory.getPlatformMBeanServer
          .getAttribute(name, attribute)
          .asInstanceOf[Number]
          .doubleValue
      assertEquals(Seq("Calls", "Failures", "Refusals", "QueueLength").map(shown), Seq(3.0, 1.0, 0.0, 0.0))
      assert(shown("NativeBytes") > 0 && shown("MedianLatencyMillis") > 0)
      assertEquals(name.getKeyProperty("type"), "PhotoClassifier")

      def forgetOne(): Int = closing(PhotoClassifier.open(prefix, Options.withJmx(false))) { _ =>
        val forgotten = PhotoClassifier.open(prefix, Options)
        try beans(prefix).size
        finally forgotten.warmUp()
      }
      assertEquals(forgetOne(), 2)
      eventually { System.gc(); beans(prefix) == List(name) }
    }
  }

  test("Flight Recorder gets an event for each call and refusal") {
    val file = tempDir().resolve("calls.jfr")
    closing(new Recording) { recording =>
      recording.start()
      serving(Options.withWorkers(1).withQueueLimit(0)) { embedder =>
        embedder.embedAll(Seq(quick, broken))
        val running = embedder.embedAsync(stuck)
        intercept[RejectedExecutionException](embedder.embedAsync(quick))
        running.cancel(true)
        intercept[CallTimeoutException](embedder.embed(stuck, briefly))
      }
      recording.dump(file)
    }
    val events = RecordingFile
      .readAllEvents(file)
      .asScala
      .toList
      .filter(_.getEventType.getName == "org.apache.mxnet.ModelCall")
    assertEquals(
      events.map(_.getString("outcome")).sorted,
      List("answered", "cancelled", "refused", "timed out", "unreadable")
    )
    assert(events.forall(event => event.getString("model") == endless && event.getLong("nativeBytes") > 0))
  }

  test("a lean runtime serves, and a timeout ends the wait for memory") {
    val flags = ChildJvm.QuickStart ++ Seq("--limit-modules=java.base,java.desktop", "-Dremx.maxBytes=16m")
    val output = ChildJvm.run(LeanService, flags, Seq(meanColour))
    assert(output.contains("CallTimeoutException CallTimeoutException 7.0"), output)
  }
}

/** Its photos take 3 MB, for which the ballast leaves no room. */
object LeanService {
  def main(arguments: Array[String]): Unit = {
    val options = Options.withSize(512, 512).withSoftmax(false).withThreads(2)
    closing(PhotoClassifier.open(arguments(0), options)) { classifier =>
      val briefly = new CallOptions().withTimeout(Duration.ofMillis(100))
      val failures = closing(NDArray.ones(15 << 18)) { _ =>
        Seq(
          scala.util.Try(classifier.classify(grey(7), briefly)),
          scala.util.Try(classifier.classifyAll(Seq(grey(7)), briefly))
        )
      }
      val score = classifier.classifyAsync(grey(7)).join().head.score
      println(s"${failures.map(_.failed.get.getClass.getSimpleName).mkString(" ")} $score")
    }
  }
}
