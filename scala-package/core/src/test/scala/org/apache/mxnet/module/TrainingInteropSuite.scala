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
    math.sqrt(one.map { case (name, array) => (array - other(name)).toFloat64Array.map(d => d * d).sum }.sum)

  for (
    name <- Seq("lenet_module", "cifar_resnet20_v1");
    (dtype, tolerance) <- Seq("float32" -> 1e-2, "float64" -> 1e-4)
  )
    test(s"ten steps of SGD and of Adam move $name as in MXNet, in $dtype") {
      assume(sys.env.contains("REMX_PYTHON"), "REMX_PYTHON is not set")
      val (folder, log) = (tempDir(), new StringBuffer)
      val script = checkout.resolve("scala-package/core/src/test/python/train_in_mxnet.py")
      val command = Seq(
        sys.env("REMX_PYTHON"),
        s"$script",
        s"${sharedFile(s"checkpoints/trained/$name")}",
        s"$folder",
        dtype
      )
      val status = Process(command, None, "MXNET_MKLDNN_ENABLED" -> "0").!(
        ProcessLogger(line => log.append(line).append('\n'))
      )
      assertEquals(status, 0, log)

      def all(params: (Any, Map[String, NDArray], Map[String, NDArray])) =
        Seq(params._2, params._3).filter(_.nonEmpty)
      val arrays = NDArray.load2Array(s"$folder/batches.params")
      val errors = Seq("sgd" -> new SGD(0.001f, 0.9f), "adam" -> new Adam(1e-4f)).flatMap {
        case (title, optimizer) =>
          val module = Module.loadCheckpoint(s"$folder/model", 0)
          val batches = new NDArrayIter(Vector(arrays(0)), Vector(arrays(1)), 8, labelName = "softmax_label")
          module.fit(batches, fitParams = new FitParams().setOptimizer(optimizer))
          val ours = all(((), module.getParams._1, module.getParams._2))
          val (before, theirs) =
            (all(Model.loadCheckpoint(s"$folder/model", 0)), all(Model.loadCheckpoint(s"$folder/$title", 1)))
          val shares = ours.indices.map(i => distance(ours(i), theirs(i)) / distance(before(i), theirs(i)))
          println(
            s"$name, $dtype, $title: weights and states differ by ${shares.mkString(" and ")} of their change"
          )
          module.close()
          shares
      }
      assert(errors.forall(_ < tolerance), errors)
    }
}
