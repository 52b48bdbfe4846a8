package org.apache.mxnet

import java.io.File
import java.lang.ref.WeakReference
import java.net.URLClassLoader
import java.nio.file.{Files, Paths}

import scala.util.Try

import org.apache.mxnet.internal.jni.Native
import ChildJvm.{peakResidentMegabytes, residentMegabytes}
import ResourceScope.using

/** Programs that need a process to themselves. The first argument chooses one; each fails by throwing. */
object MemoryPrograms {
  private val Megabyte = 1 << 20

  private def megabytes(count: Int): NDArray = NDArray.ones(count * Megabyte / 4)

  private def eventually(condition: => Boolean): Unit = {
    val attempts = Iterator.fill(600) {
      System.gc()
      Thread.sleep(100)
      condition
    }
    assert(attempts.contains(true), NativeMemory.report)
  }

  def main(args: Array[String]): Unit = args.toList match {
    case List("accounts") => accounts()
    case List("trace") => trace()
    case List("forget", count, size) => forget(count.toInt, size.toInt)
    case List("symbols", count) => forgetSymbols(count.toInt)
    case List("executors", count) => forgetExecutors(count.toInt)
    case List("symbolCap") => symbolCap()
    case List("delegate") => delegate()
    case List("maxBytes") => println(NativeMemory.maxBytes)
    case List("idle") => idle()
    case List("cap") => cap()
    case List("crowd") => crowd()
    case List("workers") => workers()
    case List("chain", steps, "scoped") => using()(chain(steps.toInt))
    case List("chain", steps) => chain(steps.toInt)
    case List("reads") => reads()
    case List("train", style) => train(style)
    case List("unload") => unload()
    case other => sys.error(s"no program $other")
  }

  /** Trains through `fit`, by hand with a scope for each step, or by hand with nothing ever disposed. */
  private def train(style: String): Unit = {
    val hidden =
      Symbol.api.relu(Some(Symbol.api.FullyConnected(Some(Symbol.Variable("data")), num_hidden = 16)))
    val network = Symbol.api.SoftmaxOutput(
      Some(Symbol.api.FullyConnected(Some(hidden), num_hidden = 10)),
      name = "softmax"
    )
    val (data, labels) = (Random.uniform(0f, 1f, Shape(3200, 784)), NDArray.ones(3200))
    val batches = new io.NDArrayIter(Vector(data), Vector(labels), 32, labelName = "softmax_label")
    var (steps, warm, warmBytes) = (0, 0L, 0L)
    def count(): Unit = {
      steps += 1
      if (steps == 4000) {
        warm = peakResidentMegabytes
        warmBytes = NativeMemory.liveBytes
      }
      if (steps == 10000)
        println(s"warm $warm peak $peakResidentMegabytes, bytes $warmBytes to ${NativeMemory.liveBytes}")
    }
    if (style == "fit") {
      val options =
        new module.FitParams().setOptimizer(new optimizer.Adam).setBatchEndCallback((_, _, _) => count())
      new module.Module(network).fit(batches, None, 100, options)
    } else {
      val executor = network.simpleBind(Context.cpu(), "write", Map("data" -> Shape(32, 784)))
      val (updater, metric) = (Optimizer.getUpdater(new optimizer.Adam), new Accuracy)
      val weights = executor.gradDict.toVector.filter(_._2 != null)
      def step(): Unit = {
        if (!batches.hasNext) batches.reset()
        val batch = batches.next()
        executor.forward(true, "data" -> (batch.data.head - 0.5f), "softmax_label" -> batch.label.head)
        executor.backward()
        for (((name, gradient), index) <- weights.zipWithIndex)
          updater.update(index, gradient / 32f, executor.argDict(name))
        metric.update(batch.label, executor.outputs.toVector)
      }
      for (_ <- 1 to 10000) {
        if (style == "scoped") using()(step()) else step()
        count()
      }
    }
  }

  private def accounts(): Unit = {
    def counts = (NativeMemory.liveObjects, NativeMemory.liveBytes)
    val array = NDArray.ones(10, 10)
    val view = array.at(0)
    assert(counts == ((2L, 400L)) && NativeMemory.report.contains("2 NDArray"), NativeMemory.report)
    array.dispose()
    assert(counts == ((1L, 400L)))
    view.dispose()
    assert(counts == ((0L, 0L)))
  }

  private def makeHere(): NDArray = NDArray.ones(3)

  private def freeHere(array: NDArray): Unit = array.dispose()

  private def trace(): Unit = {
    val arrays = Seq.fill(2)(makeHere())
    println(NativeMemory.report)
    arrays.foreach(freeHere)
    println(Try(arrays.head.toArray))
  }

  private def forget(count: Int, size: Int): Unit = {
    (1 to count).foreach(_ => megabytes(size))
    println(s"peak $peakResidentMegabytes")
  }

  /** About 74 KB of JSON. */
  private def deepGraph(): Symbol = using() {
    (1 to 125).foldLeft(Symbol.Variable("data")) { (below, _) =>
      Symbol.api.relu(Some(Symbol.api.FullyConnected(Some(below), num_hidden = 2)))
    }
  }

  /** The first tenth is the warm-up. */
  private def forgetEach(count: Int)(make: => NativeResource): Unit = {
    def peakAfter(calls: Int): Long = {
      (1 to calls).foreach(_ => make)
      peakResidentMegabytes
    }
    val warm = peakAfter(count / 10)
    println(s"warm $warm peak ${peakAfter(count - count / 10)}")
  }

  private def forgetSymbols(count: Int): Unit = {
    val json = using()(deepGraph().toJson)
    forgetEach(count)(Symbol.loadJson(json))
  }

  private def forgetExecutors(count: Int): Unit = {
    val graph = deepGraph()
    val bound = graph.simpleBind(Context.cpu(), "null", Map("data" -> Shape(1, 2)))
    forgetEach(count)(graph.bind(Context.cpu(), bound.argDict))
  }

  /** For a cap of 4 MB. */
  private def symbolCap(): Unit = {
    val json = using()(deepGraph().toJson)
    assert(NativeMemory.liveBytes == 0)
    using() {
      Symbol.loadJson(json)
      assert(NativeMemory.liveBytes > json.length)
      val refusal = Try((1 to 1000).map(_ => Symbol.loadJson(json))).failed.get
      assert(refusal.getMessage.contains("remx.maxBytes") && NativeMemory.liveBytes <= NativeMemory.maxBytes)
    }
    assert(NativeMemory.liveBytes == 0)
    (1 to 60).foreach(_ => Symbol.loadJson(json))
  }

  /** For a cap of 16 MB. Each request holds most of it while it waits for a worker. */
  private def delegate(): Unit = {
    val start = System.nanoTime
    for (_ <- 1 to 20) using() {
      val input = megabytes(12)
      def work(): Float = using()(input.slice(0, 1).toScalar + megabytes(2).size)
      assert(Threads.onOtherThread(work()) > 1)
    }
    println(s"milliseconds ${(System.nanoTime - start) / 20 / 1000000}")
  }

  /** No further call prompts the release. */
  private def idle(): Unit = {
    using()(NDArray.ones(1).size)
    val before = residentMegabytes
    var arrays = Seq.fill(10)(megabytes(64))
    assert(residentMegabytes > before + 600 && arrays.nonEmpty)
    arrays = Nil
    eventually(residentMegabytes < before + 150)
  }

  /** For a cap of 16 MB. */
  private def cap(): Unit = using() {
    def refusal(size: Int) = Try(megabytes(size)).failed.get.asInstanceOf[MXNetError].getMessage
    assert(refusal(17).contains("remx.maxBytes"))
    val held = megabytes(12)
    assert(refusal(8).contains("remx.maxBytes"))
    held.dispose()
    assert(megabytes(8).size > 0)
  }

  /** For a cap of 16 MB. Each request holds arrays while it needs more, in a user's scope or in one call of ours. */
  private def crowd(): Unit = {
    def request(arrays: Int, kilobytes: Int) = using() {
      for (_ <- 1 to arrays) {
        NDArray.zeros(kilobytes * 256)
        Thread.sleep(1)
        assert(NativeMemory.liveBytes <= NativeMemory.maxBytes)
      }
    }
    Threads.inParallel(200)(_ => request(arrays = 1, kilobytes = 10000))
    Threads.inParallel(200)(_ => request(arrays = 3, kilobytes = 500))
    Threads.inParallel(200)(_ => Native.call(request(arrays = 2, kilobytes = 4000)))
    assert(NativeMemory.liveObjects == 0)
  }

  /** Ends with arrays live and threads started, none of which may keep the JVM from exiting. */
  private def workers(): Unit = {
    val square = NDArray.ones(200, 200)
    assert(NDArray.invoke("dot", Seq(square, square), Map.empty[String, String]).head.toArray(0) == 200f)
    val names = new File("/proc/self/task").listFiles.flatMap(task =>
      Try(Files.readString(task.toPath.resolve("comm"))).toOption
    )
    println(s"workers ${names.count(_.startsWith("remx-worker"))}")
  }

  private def chain(steps: Int): Unit = {
    val first = NDArray.zeros(1)
    var x = first
    (1 to steps).foreach(_ => x = x + 1)
    assert(x.disposeDeps().toScalar == steps.toFloat && first.isDisposed)
    println(s"peak $peakResidentMegabytes")
  }

  private def reads(): Unit = using() {
    val arrays = Seq(NDArray.ones(4, 4), NDArray.ones(4, 4).toSparse())
    def read(): (Long, Long) = {
      for (_ <- 1 to 100000; array <- arrays) assert(array.toArray.length + array.toString.length > 16)
      (NativeMemory.liveObjects, residentMegabytes)
    }
    val (warm, later) = (read(), read())
    println(s"live objects and resident MB: $warm, then $later")
    // The third is the sparse array's dense source.
    assert(later._1 == 3 && later._2 - warm._2 < 16)
  }

  private def unload(): Unit = {
    val path = sys.props("java.class.path").split(File.pathSeparator).map(Paths.get(_).toUri.toURL)
    val loader = Threads.onOtherThread {
      val discarded = new URLClassLoader(path, ClassLoader.getPlatformClassLoader)
      discarded.loadClass("org.apache.mxnet.SumProgram").getMethod("sum").invoke(null)
      new WeakReference(discarded)
    }
    eventually(loader.get == null)
    println(SumProgram.sum())
  }
}
