package org.apache.mxnet.module

import scala.sys.process.{Process, ProcessLogger}

import org.apache.mxnet._
import org.apache.mxnet.io.NDArrayIter
import org.apache.mxnet.optimizer.{Adam, SGD}
import org.junit.experimental.categories.Category

/** Needs `REMX_PYTHON` to name a Python that has mxnet 1.9.1. */
@Category(Array(classOf[Slow]))
class TrainingInteropSuite extends ScopedSuite {
  private def distance(one: Map[String, NDArray], other: Map[String, NDArray]): Double =
    math.sqrt(one.map { case (name, array) =>
      array.toFloat64Array.zip(other(name).toFloat64Array).map { case (a, b) => (a - b) * (a - b) }.sum
    }.sum)

  /** The weights and, if there are any, the states. */
  private def saved(prefix: String, epoch: Int): Seq[Map[String, NDArray]] = {
    val (_, weights, states) = Model.loadCheckpoint(prefix, epoch)
    Seq(weights, states).filter(_.nonEmpty)
  }

  /** A folder with the checkpoints `model`, MXNet's `sgd` and `adam`, and our `sgd-ours` and `adam-ours`. */
  private def trained(name: String, dtype: String): String = {
    val (folder, log) = (tempDir().toString, new StringBuffer)
    val script = checkout.resolve("scala-package/core/src/test/python/train_in_mxnet.py")
    val command = Seq(
      sys.env("REMX_PYTHON"),
      s"$script",
      sharedFile(s"checkpoints/trained/$name").toString,
      folder,
      dtype
    )
    val logger = ProcessLogger(line => log.append(line).append('\n'))
    assertEquals(Process(command, None, "MXNET_MKLDNN_ENABLED" -> "0").!(logger), 0, log)

    val arrays = NDArray.load2Array(s"$folder/batches.params")
    for (
      (title, optimizer) <- Seq[(String, Optimizer)](
        "sgd" -> new SGD(0.001f, 0.9f),
        "adam" -> new Adam(1e-4f)
      )
    ) {
      val module = Module.loadCheckpoint(s"$folder/model", 0)
      val batches = new NDArrayIter(Vector(arrays(0)), Vector(arrays(1)), 8, labelName = "softmax_label")
      module.fit(batches, fitParams = new FitParams().setOptimizer(optimizer))
      module.saveCheckpoint(s"$folder/$title-ours", 1)
      module.close()
    }
    folder
  }

  // Rounding flips a ReLU here and there, and each step magnifies that. So float32 is judged by how far MXNet's own is.
  for (name <- Seq("lenet_module", "cifar_resnet20_v1"))
    test(s"ten steps of SGD and of Adam move $name as in MXNet") {
      assume(sys.env.contains("REMX_PYTHON"), "REMX_PYTHON is not set")
      val (wide, narrow) = (trained(name, "float64"), trained(name, "float32"))
      val verdicts =
        for (title <- Seq("sgd", "adam"); (exact, part) <- saved(s"$wide/$title", 1).zipWithIndex) yield {
          def error(prefix: String) =
            distance(saved(prefix, 1)(part), exact) / distance(saved(s"$wide/model", 0)(part), exact)
          val (ours64, ours32, theirs32) =
            (error(s"$wide/$title-ours"), error(s"$narrow/$title-ours"), error(s"$narrow/$title"))
          println(
            s"$name, $title, part $part, as shares of the change: float64 $ours64; float32 $ours32, MXNet's $theirs32"
          )
          ours64 < 1e-4 && ours32 < math.max(1e-3, 3 * theirs32)
        }
      assert(verdicts.forall(identity))
    }
}
