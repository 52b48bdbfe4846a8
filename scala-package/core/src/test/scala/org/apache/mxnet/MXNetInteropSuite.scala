package org.apache.mxnet

import org.apache.mxnet.Networks._
import org.apache.mxnet.module.Module
import org.junit.experimental.categories.Category

/** Needs `REMX_PYTHON` to name a Python that has mxnet 1.9.1. */
@Category(Array(classOf[Slow]))
class MXNetInteropSuite extends ScopedSuite {
  private def network(): Symbol = {
    val data = Symbol.Variable("data", lrMult = Some(0.5f))
    val conv =
      Symbol.api.Convolution(Some(data * 0.5), kernel = Shape(3, 3), pad = Some(Shape(1, 1)), num_filter = 4)
    val active = Symbol.api.Activation(Some(Symbol.api.BatchNorm(Some(conv), eps = Some(1.0))), "tanh")
    val halves = Symbol.api.split(Some(active), 2)
    val joined = Symbol.concat()(halves.get(1), Symbol.add_n()(halves.get(0), halves.get(1))())()
    val pooled = Symbol.api.Pooling(Some(joined), Some(Shape(2, 2)), Some("avg"), stride = Some(Shape(2, 2)))
    Symbol.Group(
      Symbol.api.SoftmaxOutput(Some(Symbol.api.FullyConnected(Some(pooled), num_hidden = 3))),
      pooled
    )
  }

  test("MXNet loads the symbols and params that we write, and computes the same") {
    assume(sys.env.contains("REMX_PYTHON"), "REMX_PYTHON is not set")
    val folder = tempDir()
    Random.seed(1)
    val input = Random.uniform(-1f, 1f, Shape(2, 3, 6, 6))
    val module = new Module(network())
    module.bind(IndexedSeq(DataDesc("data", input.shape)))
    module.initParams(new Xavier)
    module.saveCheckpoint(s"$folder/model", 0)
    NDArray.save(s"$folder/inputs.params", Map("data" -> input))

    val sample = matrix(3)(0, 1, 0, 0, 100, 0)
    val types = Seq(DType.Float64, DType.Float16, DType.UInt8, DType.Int8, DType.Int32, DType.Int64)
    val arrays = types.map(dtype => s"$dtype \ud83d\ude00" -> sample.asType(dtype)) ++
      Seq(SparseFormat.CSR, SparseFormat.ROW_SPARSE).map(format =>
        format.toString -> sample.toSparse(Some(format))
      )
    NDArray.save(s"$folder/arrays.params", arrays.toMap[String, NDArray])

    val script = checkout.resolve("scala-package/core/src/test/python/run_in_mxnet.py")
    val log = new StringBuffer
    val status = scala.sys.process
      .Process(Seq(sys.env("REMX_PYTHON"), script.toString, folder.toString))
      .!(scala.sys.process.ProcessLogger(line => log.append(line).append('\n')))
    assertEquals(status, 0, log)

    val ours = module.predict(new DataBatch(IndexedSeq(input), null, null, 0)).toVector
    val theirs = NDArray.load2Array(s"$folder/outputs.params").toVector
    assertEquals(ours.map(_.shape), theirs.map(_.shape))
    for ((got, want) <- ours.flatMap(values).zip(theirs.flatMap(values))) assertEqualsFloat(got, want, 1e-5f)
    assertEquals(
      NDArray.load2Map(s"$folder/dense.params"),
      arrays.map { case (name, _) => name -> sample }.toMap
    )
    module.close()
  }
}
