package org.apache.mxnet

import java.util.concurrent.CyclicBarrier

import MX_PRIMITIVES._
import Threads.{inParallel, onOtherThread}

class SmallTypesSuite extends RemxSuite {
  test("shapes print, compare and hash as in MXNet") {
    assertEquals(Seq(Shape(1, 2), Shape(3), Shape()).map(_.toString), Seq("(1,2)", "(3)", "()"))
    assertEquals(Shape(Array(1, 2, 3)).drop(1) ++ Shape(List(4, 5)).slice(0, 1), Shape.create(2, 3, 4))
    assertEquals(Shape(2, 3).hashCode, Vector(2, 3).hashCode)
    assertEquals((Shape().product, Shape(2, 3).product), (1, 6))
  }

  test("a shape's product does not wrap round") {
    assert(
      intercept[IllegalArgumentException](Shape(65536, 65536).product).getMessage.contains("(65536,65536)")
    )
  }

  test("a shape does not share the array that it was made from") {
    val dims = Array(1, 2)
    val shape = Shape(dims)
    dims(0) = 9
    shape.toArray(1) = 9
    assertEquals(shape, Shape(1, 2))
  }

  test("descriptors check their layouts") {
    assertEquals(DataDesc("d", Shape(1, 2)).toString, "DataDesc[d,(1,2),float32,__undefined__]")
    intercept[IllegalArgumentException](DataDesc("d", Shape(1, 2), layout = Layout.NCHW))
    assertEquals(Seq(Some("TNC"), Some(Layout.UNDEFINED), None).map(DataDesc.getBatchAxis), Seq(1, 0, 0))
    intercept[IllegalArgumentException](DataDesc.getBatchAxis(Some("CHW")))
  }

  test("scalars compare by value") {
    val scalars = Seq[MX_PRIMITIVE_TYPE](2.5, 3, -new MX_FLOAT(1f))
    assertEquals(scalars.sorted.map(_.toString), Seq("-1.0", "2.5", "3.0"))
    assertEquals(Seq[Any](1f, 1.0, 1, "1").map(isValidMxPrimitiveType), Seq(true, true, false, false))
  }

  test("contexts are equal by type and id, and any CPU id is reported back") {
    assertEquals(new Context(Context.cpu(3)), new Context("cpu", 3))
    assertNotEquals(Context.cpu(), Context.gpu())
    intercept[NoSuchElementException](new Context("tpu"))
    assertEquals(ResourceScope.using()(NDArray.ones(Context.cpu(3), 1).context.toString), "cpu(3)")
  }

  test("without a driver, the first allocation on a GPU says what to install") {
    assume(Context.numGpus == 0, "this machine has a GPU")
    val gpu = Context.gpu()
    val message = assertNoLeak(intercept[MXNetError](NDArray.ones(gpu, 1)).getMessage)
    val cause = if (sys.props("os.name") == "Linux") "driver" else "only on Linux"
    assert(message.contains("gpu(0)") && message.contains(cause), message)
  }

  test("context scopes nest, and are restored after an exception") {
    Context.cpu(1).withScope {
      intercept[ArithmeticException](Context.cpu(2).withScope(throw new ArithmeticException))
      assertEquals(ResourceScope.using()(NDArray.ones(1).context), Context.cpu(1))
    }
    assertEquals(Context.defaultCtx, Context.cpu())
  }

  test("interleaved context scopes of two threads do not meet") {
    val step = new CyclicBarrier(2)
    val seen = inParallel(2) { thread =>
      if (thread == 1) step.await()
      val before = Context.defaultCtx
      val inside = Context.cpu(thread + 1).withScope {
        if (thread == 0) step.await()
        step.await()
        if (thread == 1) step.await()
        ResourceScope.using()(NDArray.ones(1).context)
      }
      if (thread == 0) step.await()
      Seq(before, inside, Context.defaultCtx).map(_.deviceId)
    }
    assertEquals(seen, Seq(Seq(0, 1, 0), Seq(0, 2, 0)))
    assertEquals(Context.defaultCtx, Context.cpu())
  }

  test("the NumPy mode is per thread, nests and is restored") {
    NumpyScope.enableNumpyShape.withScope {
      assert(!onOtherThread(NumpyScope.isNumpyShape))
      intercept[ArithmeticException](NumpyScope.disableNumpyShape.withScope(throw new ArithmeticException))
      assert(NumpyScope.isNumpyShape)
    }
    assert(!NumpyScope.isNumpyShape)
    assertEquals(onOtherThread((NumpyScope.setNumpyShape(true), NumpyScope.isNumpyShape)), (false, true))
  }

  test("the default NumPy mode holds wherever a thread has not chosen") {
    val former = NumpyScope.setDefaultNumpyShape(true)
    try {
      assert(NumpyScope.isNumpyShape && onOtherThread(NumpyScope.isNumpyShape))
      assert(!NumpyScope.disableNumpyShape.withScope(NumpyScope.isNumpyShape))
    } finally NumpyScope.setDefaultNumpyShape(former)
  }
}
