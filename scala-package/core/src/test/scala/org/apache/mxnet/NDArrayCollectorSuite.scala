package org.apache.mxnet

import scala.annotation.nowarn

import ResourceScope.using

@nowarn("cat=deprecation")
class NDArrayCollectorSuite extends RemxSuite {
  test("an automatic collector spares a returned array, but not one in a Seq") {
    assertNoLeak {
      val sum = NDArrayCollector.auto().withScope(NDArray.ones(1) + NDArray.ones(1))
      assertEquals(sum.toScalar, 2f)
      sum.dispose()
      assert(NDArrayCollector.auto().withScope(Seq(NDArray.ones(1))).head.isDisposed)
    }
  }

  test("a manual collector gathers copies and results, but no views and nothing of an inner one") {
    using() {
      val (collector, outside) = (NDArrayCollector.manual(), NDArray.ones(2))
      collector.withScope {
        Seq(outside.copy(), outside * 2f, NDArray.deserialize(outside.serialize()), outside.slice(0))
        NDArrayCollector.auto().withScope(NDArray.ones(1))
        Threads.onOtherThread(NDArray.ones(1)).dispose()
        NDArrayCollector.collect(outside, outside)
      }
      assertEquals(collector.size, 4)
      collector.foreach(array => assert(!array.isDisposed))
      collector.clear()
      assertEquals(collector.size, 0)
    }
  }
}
