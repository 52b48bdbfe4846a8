package org.apache.mxnet

import java.net.URLClassLoader
import java.nio.file.{Files, Paths}
import java.util.{Collections, Optional}
import java.util.concurrent.{CompletableFuture, ConcurrentLinkedQueue}
import javax.tools.ToolProvider

import scala.annotation.nowarn
import scala.collection.mutable
import scala.concurrent.{Await, Future, Promise}
import scala.concurrent.ExecutionContext.Implicits.global
import scala.concurrent.duration._
import scala.util.Success

import ResourceScope.using

/** The check that a container keeps its array, for this suite and those of each Scala version. */
trait KeepingChecks { self: RemxSuite =>

  /** The array that is left out keeps the walk going to its end. */
  def survives(wrap: NDArray => Any): Boolean = assertNoLeak {
    var returned, leftOut: NDArray = null
    using() {
      leftOut = NDArray.ones(1)
      returned = NDArray.full(Shape(2), 7f)
      wrap(returned)
    }
    assert(leftOut.isDisposed)
    try !returned.isDisposed && returned.toArray.sameElements(Seq(7f, 7f))
    finally returned.dispose()
  }

  def keeps(what: String)(wrap: NDArray => Any): Unit = test(s"keeps $what")(assert(survives(wrap)))
}

/** What `using` finds in the result of its block. */
@nowarn("cat=deprecation")
class ReturnedResourcesSuite extends RemxSuite with KeepingChecks {
  import ReturnedResourcesSuite._

  keeps("an array")(identity)
  keeps("an Option")(Some(_))
  keeps("a Left")(Left(_))
  keeps("a Right")(Right(_))
  keeps("a Success")(Success(_))
  keeps("a tuple")(a => (1, "x", null, a))
  keeps("a case class")(Pair(None, _))
  keeps("a List")(List(_))
  keeps("a Set")(Set(_))
  keeps("a Map's key")(a => Map(a -> 1))
  keeps("a Map's value")(a => mutable.Map("x" -> a))
  keeps("a wrapped Array")(Array(_).toSeq)
  keeps("a nest of collections")(a => Vector(Map("x" -> List(Some(Set(a))))))
  keeps("an Array")(Array(_))
  keeps("an Array in a Seq")(a => Seq(Array(Array(a))))
  keeps("a user's Iterable")(a => new Iterable[NDArray] { def iterator = Iterator(a) })
  keeps("a java.util.List")(Collections.singletonList(_))
  keeps("a java.util.Queue")(a => new ConcurrentLinkedQueue(Collections.singleton(a)))
  keeps("a java.util.Map's key")(java.util.Map.of(_, 1))
  keeps("a java.util.Map's value")(java.util.Map.of(1, _))
  keeps("a java.util.Map.Entry")(java.util.Map.entry(1, _))
  keeps("an Optional")(Optional.of(_))
  keeps("a completed Future")(Future.successful)
  keeps("a completed CompletableFuture")(CompletableFuture.completedFuture(_))
  keeps("a ResourceHolder")(a => new ResourceHolder { def heldResources: AnyRef = Array(null, a) })
  keeps("the end of a flat List of 100,000")(a => List.fill[Any](100000)(Some(1)) :+ a)
  keeps("the bottom of a nest 200,000 deep")(a => (1 to 200000).foldLeft[Any](a)((inner, _) => List(inner)))
  keeps("what follows 80 levels of shared pairs")(a =>
    ((1 to 80).foldLeft[Any](Some(1))((x, _) => (x, x)), a)
  )
  keeps("what follows 100,000 lists with shared tails")(a => (List.range(0, 100000).tails.toVector, a))
  keeps("what follows a huge Range")(a => (0 until Int.MaxValue, 0L until Int.MaxValue.toLong, a))
  keeps("what follows a huge primitive array")(a => (new Array[Byte](50000000).toSeq, a))
  keeps("what follows a Path")(a => (Paths.get("a", "b"), a))
  keeps("what follows pending and failed futures") { a =>
    (Promise[Int]().future, new CompletableFuture[Int], CompletableFuture.failedFuture[Int](new Exception), a)
  }
  keeps("the head of an infinite Stream")(a => Stream.continually(a))
  keeps("a Stream after an infinite one")(a => (Stream.from(0), Stream(1, 2).map(_ => a)))
  keeps("what follows infinite Streams of Streams")(a => (Stream.continually(Stream.from(0)), a))
  keeps("what follows an infinite Iterable")(a => (new Iterable[Int] { def iterator = Iterator.from(0) }, a))
  keeps("a view")(a => Vector(1, 2).view.map(_ => a))
  keeps("what lies in collections that contain themselves") { a =>
    val (buffer, list, array) = (mutable.Buffer[Any](), new java.util.ArrayList[Any], new Array[Any](2))
    buffer += buffer += list
    list.add(list)
    list.add(array)
    array(0) = array
    array(1) = a
    buffer
  }

  test("keeps a record") {
    assume(Runtime.version.feature >= 16, "records need Java 16")
    val folder = tempDir()
    val source = Files.writeString(folder.resolve("Box.java"), "record Box(int id, Object content) {}")
    assertEquals(ToolProvider.getSystemJavaCompiler.run(null, null, null, source.toString), 0)
    val constructor =
      new URLClassLoader(Array(folder.toUri.toURL)).loadClass("Box").getDeclaredConstructors.head
    constructor.setAccessible(true)
    assert(survives(constructor.newInstance(Int.box(1), _)))
  }

  test("keeps every output of an operator") {
    val parts = using()(NDArray.invokeInto("split", Seq(NDArray.ones(1, 2)), Map("num_outputs" -> "2"), Nil))
    assertEquals(Seq(parts(0), parts(1)).map(_.toArray.toSeq), Seq(Seq(1f), Seq(1f)))
    parts.arr.foreach(_.dispose())
  }

  test("keeps the result of NDArray.load") {
    val file = tempDir().resolve("a.params").toString
    val (_, arrays) = using() {
      NDArray.save(file, Map("a" -> NDArray.ones(1)))
      NDArray.load(file)
    }
    assertEquals(arrays(0).toScalar, 1f)
    arrays(0).dispose()
  }

  test("keeps the value of a non-local return, through two scopes") {
    @nowarn def early(): NDArray = using()(ResourceScope.using() {
      if (NDArray.ones(1).toScalar == 1f) return NDArray.zeros(1)
      null
    })
    assertNoLeak {
      val array = early()
      assertEquals(array.toScalar, 0f)
      array.dispose()
    }
  }

  test("closures, iterators and ordinary classes are opaque") {
    assert(!survives(a => () => a))
    assert(!survives(Iterator.continually(_)))
    assert(!survives(new Plain(_)))
  }

  test("an iterator is not consumed") {
    val (ours, javas) = using() {
      NDArray.ones(1)
      (Iterator(1, 2), java.util.List.of(1, 2).iterator)
    }
    assertEquals((ours.next(), javas.next()), (1, 1))
  }

  test("the walk stops once all members are found") {
    val untouchable = new Iterable[Int] { def iterator = fail("walked on") }
    using()((NDArray.ones(1), untouchable))._1.dispose()
  }

  test("a finite Stream is evaluated inside the scope") {
    val stream = using() {
      val ones = NDArray.ones(1)
      Stream.range(0, 500).map(ones * _)
    }
    assertEquals(stream.map(_.toScalar).toList, List.range(0, 500).map(_.toFloat))
    stream.foreach(_.dispose())
  }

  test("an infinite Stream is evaluated up to the limit") {
    var evaluated = 0
    using() {
      NDArray.ones(1)
      Stream.continually(evaluated += 1)
    }
    assertEquals(evaluated, ResourceScope.LazyElementLimit + 1)
  }

  test("if a lazy element throws, nothing is kept") {
    assertNoLeak(
      intercept[ArithmeticException](
        ResourceScope.using()(Stream(1, 1, 0).map(n => (NDArray.ones(1), 1 / n)))
      )
    )
  }

  test("a Future's own array is in no scope") {
    val array = using()(Await.result(Future(NDArray.ones(1)).map(new Plain(_)), 1.minute)).array
    assertEquals(array.toScalar, 1f)
    array.dispose()
  }

  test("a Future that uses an array after its scope has ended fails") {
    val ended = Promise[Unit]()
    val late = using() {
      val array = NDArray.ones(1)
      ended.future.map(_ => array.toArray)
    }
    ended.success(())
    intercept[IllegalStateException](Await.result(late, 1.minute))
  }
}

object ReturnedResourcesSuite {
  final case class Pair(first: Any, second: Any)
  final class Plain(val array: NDArray)
}
