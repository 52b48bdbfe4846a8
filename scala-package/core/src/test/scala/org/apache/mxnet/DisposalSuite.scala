package org.apache.mxnet

import java.nio.ByteBuffer

import scala.util.Try

import org.apache.mxnet.internal.jni.{Native, TransferNatives}
import ResourceScope.using
import Threads.inParallel

/** Misuse and races: each call gives the right answer or throws. */
class DisposalSuite extends RemxSuite {
  private def isUniform(array: NDArray): Boolean = array.toArray.distinct.length == 1

  test("every use after dispose throws, with the shape and the cause") {
    using() {
      val (dead, live) = (NDArray.ones(2, 3), NDArray.ones(2, 3))
      dead.dispose()
      val file = tempDir().resolve("a.params").toString
      val uses = Seq[NDArray => Any](
        _.toArray,
        _.shape,
        _.dtype,
        _.context,
        _ + 1f,
        live + _,
        live += _,
        _.set(1f),
        live.set(_),
        live.copyTo(_),
        _.copy(),
        _.slice(0),
        _.at(0),
        _.reshape(Array(6)),
        _.T,
        _.serialize(),
        _.internal,
        _.waitToRead(),
        _.hashCode,
        live == _,
        _.toSparse(),
        _.set(ByteBuffer.allocate(24)),
        _.disposeDeps(),
        a => NDArray.save(file, Seq(a)),
        a => NDArray.concatenate(live, a)
      )
      uses.foreach { use =>
        val message = intercept[IllegalStateException](use(dead)).getMessage
        assert(message.contains("(2,3)") && message.contains("dispose()"), message)
      }
      assertEquals(dead.toString, "<NDArray (2,3) cpu(0) float32, disposed>")
    }
  }

  test("the message says when a scope freed the array") {
    val (scope, array) = (new ResourceScope, NDArray.ones(5))
    scope.close()
    array.dispose()
    val message = intercept[IllegalStateException](array.toArray).getMessage
    assert(message.contains("(5)") && message.contains("ResourceScope"), message)
  }

  test("a freed array never reaches the arrays made after it") {
    using() {
      val dead = NDArray.ones(4)
      dead.dispose()
      val later = Seq.fill(50)(NDArray.zeros(4))
      intercept[IllegalStateException](dead.set(9f))
      assert(later.forall(_.toArray.forall(_ == 0f)))
    }
  }

  test("disposing again, and inside a scope, is harmless") {
    assertNoLeak(ResourceScope.using() {
      val array = NDArray.ones(1)
      array.dispose()
      array.dispose()
      array.close()
    })
  }

  test("views outlive their parent") {
    using() {
      val parent = NDArray.array(Array(1f, 2f, 3f, 4f), Shape(2, 2))
      val views = Seq(parent.slice(1), parent.at(0), parent.reshape(Array(4)))
      parent.dispose()
      assertEquals(views.map(_.toArray.toSeq), Seq(Seq(3f, 4f), Seq(1f, 2f), Seq(1f, 2f, 3f, 4f)))
    }
  }

  test("two threads dispose the same 20,000 arrays in step") {
    assertNoLeak {
      val arrays = Vector.fill(20000)(NDArray.zeros(1))
      inParallel(2)(_ => arrays.foreach(_.dispose()))
    }
  }

  test("dispose races with reads and arithmetic") {
    assertNoLeak(for (round <- 1 to 300) {
      val array = NDArray.full(Shape(64), 3f)
      inParallel(2) {
        case 0 =>
          (0 until round % 10).foreach(_ => array.toArray)
          array.dispose()
        case _ =>
          val failure = intercept[IllegalStateException] {
            while (
              ResourceScope.using()((array + array).toArray.forall(_ == 6f) && array.toArray.forall(_ == 3f))
            ) {}
          }
          assert(failure.getMessage.contains("(64)"), failure.getMessage)
      }
    })
  }

  test("a += b against b += a neither deadlocks nor tears") {
    using() {
      val arrays = Seq.fill(2)(NDArray.ones(Shape(10000), dtype = DType.Float64))
      inParallel(2)(thread => (1 to 30).foreach(_ => assert(isUniform(arrays(thread) += arrays(1 - thread)))))
    }
  }

  test("concurrent updates lose nothing") {
    using() {
      val counter = NDArray.zeros(8)
      inParallel(4)(_ => (1 to 500).foreach(_ => counter += 1f))
      assertEquals(counter.toArray.toSeq, Seq.fill(8)(2000f))
    }
  }

  test("a += a and overlapping views read the former values") {
    for (n <- Seq(4, 20000)) using() {
      val values = Array.tabulate(n)(_.toFloat)
      val array = NDArray.array(values, Shape(n))
      assertEquals((array += array).toArray.toSeq, values.map(_ * 2).toSeq)
      array.set(values).slice(1, n) += array.slice(0, n - 1)
      assertEquals(array.toArray.toSeq, values.map(i => math.max(2 * i - 1, 0f)).toSeq)
      array.set(values).slice(1, n).set(array.slice(0, n - 1))
      assertEquals(array.toArray.toSeq, values.map(i => math.max(i - 1, 0f)).toSeq)
    }
  }

  test("impossible sizes throw, and the next call works") {
    val huge = Int.MaxValue
    for (shape <- Seq(Shape(huge, 1 << 20), Shape(huge, huge, huge), Shape(2, -1))) {
      assertNoLeak(intercept[MXNetError](NDArray.ones(shape)))
    }
    assertEquals(ResourceScope.using()(NDArray.ones(1).toScalar), 1f)
  }

  test("1,000 failed calls leave nothing behind") {
    using() {
      val (a, b) = (NDArray.ones(2), NDArray.ones(3))
      val calls = Vector[() => Any](
        () => a + b,
        () => a.reshape(Array(5)),
        () => a.slice(1, 9),
        () => a.copyTo(Context.gpu(Context.numGpus)),
        () => NDArray.deserialize(Array[Byte](1)),
        () => NDArray.invoke("sum", Seq(a), Map("axis" -> "7")),
        () => NDArray.invoke("_zeros", Nil, Map("shape" -> "(0,3000000000)")),
        () => a.asType(DType.Unknown)
      )
      assertNoLeak((0 until 1000).foreach(i => assert(Try(calls(i % calls.size)()).isFailure, i)))
    }
  }

  test("a panic and a null become exceptions") {
    using() {
      val array = NDArray.ones(1)
      val panic =
        intercept[MXNetError](Native.call(TransferNatives.readFloats(array.handle, 5, new Array(1))))
      assert(panic.getMessage.startsWith("internal error"), panic.getMessage)
      intercept[IllegalArgumentException](NDArray.load(null))
      assertEquals(array.toScalar, 1f)
    }
  }

  test("disposeDeps frees all that a result came from, also through freed steps") {
    using() {
      val (a, b, other) = (NDArray.ones(1, 1), NDArray.ones(1, 1), NDArray.ones(1, 1))
      val step = a + b
      val result = (1 to 200).foldLeft(step.T)((x, _) =>
        try x * 1f
        finally x.dispose()
      )
      result += other
      assert(result.disposeDeps() eq result)
      assertEquals(Seq(a, b, step, other, result).map(_.isDisposed), Seq(true, true, true, false, false))
    }
  }

  test("disposeDepsExcept spares arrays and what they came from") {
    using() {
      val (a, b) = (NDArray.ones(1), NDArray.ones(1))
      val spared = a * 2f
      (spared + b).disposeDepsExcept(spared)
      assertEquals(Seq(a, spared, b).map(_.isDisposed), Seq(false, false, true))
    }
  }

  test("views, copies and concatenation record no dependencies") {
    using() {
      val a = NDArray.ones(2) + 1f
      Seq(a.slice(0), a.copy(), a.asType(DType.Int32), NDArray.concatenate(a, a)).foreach(_.disposeDeps())
      assert(!a.isDisposed)
    }
  }
}
