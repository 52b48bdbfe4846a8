package org.apache.mxnet

import scala.collection.mutable

/** Random programs of scopes, moves, views, writes and disposals, beside a plain model of ownership. */
class OwnershipPropertySuite extends RemxSuite {
  private final class Program(seed: Long) {
    private final class Modelled(val array: NDArray, val memory: Array[Float], val cells: Range) {
      var owner: Option[ResourceScope] = open.lastOption
      var isAlive = true
    }

    private val random = new scala.util.Random(seed)
    private val open, everOpened = mutable.Buffer[ResourceScope]()
    private val arrays = mutable.Buffer[Modelled]()

    def run(): Unit = {
      steps(60, depth = 0)
      random.shuffle(open.toList).foreach(close)
      check()
      arrays.foreach(_.array.dispose())
    }

    private def steps(count: Int, depth: Int): Unit = for (_ <- 1 to count) {
      random.nextInt(13) match {
        case 0 | 1 => make()
        case 2 => openScope()
        case 3 => pick(everOpened).foreach(close)
        case 4 | 5 => if (depth < 4) block(depth)
        case 6 => pick(arrays).foreach(dispose)
        case 7 => pick(arrays).foreach(view)
        case 8 => pick(arrays).foreach(write)
        case action => for (scope <- pick(everOpened); item <- pick(arrays)) move(action, scope, item)
      }
      check()
    }

    private def pick[T](items: mutable.Buffer[T]): Option[T] = items.takeRight(8).lift(random.nextInt(8))

    private def make(): Unit = {
      val values = Array.fill(4)(random.nextFloat())
      arrays += new Modelled(NDArray.array(values, Shape(4)), values, 0 until 4)
    }

    private def openScope(): ResourceScope = {
      val scope = new ResourceScope
      Seq(open, everOpened).foreach(_ += scope)
      scope
    }

    private def close(scope: ResourceScope): Unit = {
      if (random.nextInt(10) == 0) Threads.onOtherThread(scope.close()) else scope.close()
      closed(scope)
    }

    private def closed(scope: ResourceScope): Unit = {
      arrays.filter(_.owner.contains(scope)).foreach(freed)
      open -= scope
    }

    private def freed(item: Modelled): Unit = {
      item.isAlive = false
      item.owner = None
    }

    private def movedOut(scope: ResourceScope, item: Modelled): Unit =
      if (item.owner.contains(scope)) item.owner = open.lift(open.indexOf(scope) - 1)

    private def block(depth: Int): Unit = {
      val scope = openScope()
      var returned = List.empty[Modelled]
      val outcome = scala.util.Try(ResourceScope.using(scope) {
        steps(random.nextInt(8), depth + 1)
        if (random.nextInt(5) == 0) throw new ArithmeticException
        returned = arrays.filter(_ => random.nextInt(3) == 0).toList
        returned.map(item => Some(Array(item.array)))
      })
      outcome.failed.filter(!_.isInstanceOf[ArithmeticException]).foreach(throw _)
      returned.foreach(movedOut(scope, _))
      closed(scope)
    }

    private def dispose(item: Modelled): Unit = {
      item.array.dispose()
      freed(item)
    }

    private def view(item: Modelled): Unit = allowedIf(item.isAlive) {
      val start = random.nextInt(item.cells.size)
      arrays += new Modelled(item.array.slice(start, item.cells.size), item.memory, item.cells.drop(start))
    }

    private def write(item: Modelled): Unit = allowedIf(item.isAlive) {
      item.array += 1f
      item.cells.foreach(item.memory(_) += 1f)
    }

    private def move(action: Int, scope: ResourceScope, item: Modelled): Unit = action match {
      case 9 =>
        allowedIf(item.isAlive && open.contains(scope)) {
          scope.add(item.array)
          item.owner = Some(scope)
        }
      case 10 =>
        scope.remove(item.array)
        item.owner = item.owner.filter(_ ne scope)
      case _ =>
        scope.moveToOuterScope(item.array)
        movedOut(scope, item)
    }

    private def allowedIf(isAllowed: Boolean)(action: => Unit): Unit =
      if (isAllowed) action else intercept[IllegalStateException](action)

    private def check(): Unit = arrays.foreach { item =>
      val isRight = item.array.isDisposed != item.isAlive &&
        open.forall(scope => scope.contains(item.array) == item.owner.contains(scope)) &&
        (!item.isAlive || item.array.toArray.sameElements(item.cells.map(item.memory)))
      if (!isRight) fail(s"seed $seed: array ${arrays.indexOf(item)} differs from the model")
    }
  }

  test("ownership and values follow the model") {
    assertNoLeak((1L to 150L).foreach(new Program(_).run()))
  }
}
