package org.apache.mxnet

import scala.collection.mutable

import org.apache.mxnet.internal.memory.{Ledger, NativeResourceRef}
import ResourceScope.using
import Threads.onOtherThread

class ResourceScopeSuite extends RemxSuite {
  private def one(): NDArray = NDArray.ones(1)

  private final class Probe(onRelease: => Unit) extends NativeResource {
    private[mxnet] val ref: NativeResourceRef = Ledger.register(this, 0, "Probe")
    private[mxnet] override def afterRelease(): Unit = onRelease
  }

  override def munitTestTransforms: List[TestTransform] = super.munitTestTransforms :+
    new TestTransform("no leak", test => test.withBody(() => assertNoLeak(test.body())))

  test("an exception frees the arrays and propagates") {
    intercept[ArithmeticException](ResourceScope.using() {
      one()
      throw new ArithmeticException
    })
  }

  test("members are released newest first, and a failure stops nothing") {
    val order = mutable.Buffer[Int]()
    val scope = new ResourceScope
    val probes = (1 to 4).map { id =>
      new Probe({
        order += id
        if (id % 2 == 1) throw new ArithmeticException(id.toString)
      })
    }
    val failure = intercept[ArithmeticException](scope.close())
    assertEquals(order.toList, List(4, 3, 2, 1))
    assertEquals((failure +: failure.getSuppressed).map(_.getMessage).toList, List("3", "1"))
    assert(probes.forall(_.isDisposed))
  }

  test("the block's exception wins over a release's") {
    val probes = mutable.Buffer[Probe]()
    val failure = intercept[ArithmeticException](ResourceScope.using() {
      probes += new Probe(throw new IllegalStateException("release"))
      throw new ArithmeticException
    })
    assertEquals(failure.getSuppressed.map(_.getMessage).toList, List("release"))
    assert(probes.head.isDisposed)
  }

  test("an outer scope may close before the inner") {
    val (outer, first) = (new ResourceScope, one())
    val (inner, second) = (new ResourceScope, one())
    outer.close()
    val third = one()
    assert(first.isDisposed && !second.isDisposed && inner.contains(third))
    inner.close()
  }

  test("closing twice does nothing, and leaves the scope around it in force") {
    using() {
      val scope = new ResourceScope
      scope.close()
      scope.close()
      one()
      ()
    }
  }

  test("another thread may close a scope") {
    val (scope, before) = (new ResourceScope, one())
    onOtherThread(scope.close())
    val after = one()
    assert(before.isDisposed && !scope.contains(after))
    after.dispose()
  }

  test("a closed scope is refused before the block runs") {
    val scope = new ResourceScope
    scope.close()
    intercept[IllegalStateException](ResourceScope.using(scope)(fail("the block ran")))
    using()(intercept[IllegalStateException](scope.add(one())))
  }

  test("using(s) frees what was made since s was opened, and using(null) opens a scope") {
    val (scope, early) = (new ResourceScope, one())
    using(scope)(ResourceScope.using(null)(one().toScalar))
    assert(early.isDisposed)
  }

  test("using(s) inside using(s) frees nothing until the outer one ends") {
    val scope = new ResourceScope
    val kept = using(scope) {
      val (before, inner) = (one(), using(scope)(one()))
      assert(scope.contains(before) && scope.contains(inner))
      inner
    }
    assertEquals(kept.toScalar, 1f)
    kept.dispose()
  }

  test("an inner scope's result lives until the outer scope closes") {
    using()(assertEquals(ResourceScope.using()(one()).toScalar, 1f))
  }

  test("an outer scope's array stays with its owner when an inner block returns it") {
    val (outer, array) = (new ResourceScope, one())
    using(outer) {
      using()(array)
      using()(ResourceScope.using()(Seq(array, one())).size)
      assert(outer.contains(array))
    }
  }

  test("an array of no scope stays unowned when a block returns it") {
    val array = one()
    using()(ResourceScope.using()((array, one()))._1.size)
    assertEquals(array.toScalar, 1f)
    array.dispose()
  }

  test("another thread's array does not join") {
    val arrays = mutable.Buffer[NDArray]()
    using()((arrays += onOtherThread(one())).size)
    assertEquals(arrays.head.toScalar, 1f)
    arrays.head.dispose()
  }

  test("add takes an array from its former owner, and remove leaves it unowned") {
    val (outer, inner) = (new ResourceScope, new ResourceScope)
    val (added, removed) = (one(), one())
    outer.add(added)
    outer.remove(removed)
    assert(!inner.contains(added) && inner.contains(removed))
    inner.remove(removed)
    inner.close()
    assert(!added.isDisposed)
    outer.close()
    assert(added.isDisposed && !removed.isDisposed)
    removed.dispose()
  }

  test("views join the scope in which they are made") {
    val parent = NDArray.ones(2, 2)
    using()(Seq(parent.slice(0), parent.at(0), parent.reshape(Array(4))).size)
    assertEquals(parent.toArray.toSeq, Seq.fill(4)(1f))
    parent.dispose()
  }
}
