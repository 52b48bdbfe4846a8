package org.apache.mxnet.internal.memory

import java.lang.reflect.Modifier
import java.util.{ArrayDeque, ArrayList, Collections, IdentityHashMap, Optional}
import java.util.concurrent.{Future => JavaFuture}

import scala.collection.immutable.NumericRange
import scala.concurrent.Future
import scala.util.Try

import org.apache.mxnet.{Compat, NativeResource, ResourceHolder, ResourceScope}
import org.apache.mxnet.Compat.Converters._

/**
 * Finds a closing scope's members in a block's result, and moves them outward. The search is depth first on a
 * stack of its own, visits each object once, and ends when the scope is empty.
 */
private[mxnet] final class ResultWalk private (scope: ResourceScope) {
  import ResultWalk._

  private val visited = Collections.newSetFromMap(new IdentityHashMap[AnyRef, java.lang.Boolean])
  private val path = new ArrayDeque[Frame]
  private val moved = new ArrayList[NativeResource]

  private def run(result: AnyRef): Unit =
    try {
      visit(result, None)
      while (!path.isEmpty) {
        val frame = path.peek
        if (goesOn(frame)) {
          if (frame.isMetered) frame.budget.foreach(_.spent += 1)
          visit(frame.children.next().asInstanceOf[AnyRef], frame.budget)
        } else path.pop()
      }
    } catch {
      case failure: Throwable =>
        // The caller gets no result, so nothing of it is kept.
        moved.forEach(resource => Try(scope.add(resource)): Unit)
        throw failure
    }

  private def goesOn(frame: Frame): Boolean = {
    def isDue(budget: Budget) =
      if (scope.isEmpty) frame.isLazy && budget.spent < AlwaysEvaluated else budget.spent < budget.limit
    (if (frame.isMetered) frame.budget.exists(isDue) else !scope.isEmpty) && frame.children.hasNext
  }

  private def visit(value: AnyRef, budget: Option[Budget]): Unit = {
    value match {
      case resource: NativeResource if scope.contains(resource) =>
        scope.moveToOuterScope(resource)
        moved.add(resource)
      case _ => ()
    }
    if (!isLeaf(value) && (!scope.isEmpty || Compat.isLazy(value)) && visited.add(value)) {
      enter(Compat.unwrap(value), budget)
    }
  }

  private def enter(value: AnyRef, budget: Option[Budget]): Unit = value match {
    case holder: ResourceHolder => path.push(new Frame(Iterator.single(holder.heldResources), budget))
    case _ if isLeaf(value) => ()
    case unbounded: Iterable[_] if mayNeverEnd(unbounded) =>
      // What lies inside a lazy collection shares its budget, or a stream of streams would never end.
      val shared = budget.orElse(Some(new Budget(ResourceScope.LazyElementLimit.toLong + scope.members.size)))
      path.push(new Frame(unbounded.iterator, shared, isMetered = true, Compat.isLazy(unbounded)))
      path.push(new Frame(fieldsOf(unbounded), budget))
    case _ => path.push(new Frame(childrenOf(value), budget))
  }
}

private[mxnet] object ResultWalk {

  /** A lazy collection is evaluated this far even when no member is left to find. */
  private val AlwaysEvaluated = 100

  private final class Budget(val limit: Long) {
    var spent: Long = 0
  }

  private final class Frame(
      val children: Iterator[Any],
      val budget: Option[Budget],
      val isMetered: Boolean = false,
      val isLazy: Boolean = false
  )

  def keep(result: Any, scope: ResourceScope): Unit = result.asInstanceOf[AnyRef] match {
    case resource: NativeResource if isLeaf(resource) => scope.moveToOuterScope(resource)
    case value => if (!isLeaf(value)) new ResultWalk(scope).run(value)
  }

  private def isLeaf(value: AnyRef): Boolean = value match {
    case null | _: Number | _: scala.runtime.BoxedUnit | _: String | _: java.lang.Boolean | _: Character =>
      true
    case _: ResourceHolder => false
    case _: NativeResource | _: Range | _: NumericRange[_] | _: collection.BitSet => true
    case _ => value.getClass.isArray && value.getClass.getComponentType.isPrimitive
  }

  /** Only the standard library's strict collections, and whatever has a size by contract, surely end. */
  private def mayNeverEnd(elements: Iterable[_]): Boolean = Compat.isLazy(elements) || (elements match {
    case _: collection.IndexedSeq[_] | _: collection.Set[_] | _: collection.Map[_, _] => false
    case _ => !elements.getClass.getName.startsWith("scala.")
  })

  private def childrenOf(value: AnyRef): Iterator[Any] = value match {
    case array: Array[AnyRef] => array.iterator
    // Cell by cell, so that a tail which many lists share is walked once.
    case cell: ::[_] => cell.productIterator
    case elements: Iterable[_] => fieldsOf(elements) ++ elements.iterator
    case elements: java.util.Collection[_] => elements.iterator.asScala
    case map: java.util.Map[_, _] => map.keySet.iterator.asScala ++ map.values.iterator.asScala
    case entry: java.util.Map.Entry[_, _] => Iterator[Any](entry.getKey, entry.getValue)
    case optional: Optional[_] => optional.stream.iterator.asScala
    case future: Future[_] => future.value.iterator
    case future: JavaFuture[_] =>
      Try(if (future.isDone) Iterator(future.get) else Iterator.empty).getOrElse(Iterator.empty)
    case _ => fieldsOf(value)
  }

  private def fieldsOf(value: AnyRef): Iterator[Any] = value match {
    case product: Product => product.productIterator
    // Records are newer than Java 11, so their class cannot be named.
    case _ if Option(value.getClass.getSuperclass).exists(_.getName == "java.lang.Record") =>
      value.getClass.getDeclaredFields.iterator
        .filter(field => !Modifier.isStatic(field.getModifiers) && field.trySetAccessible())
        .map(_.get(value))
    case _ => Iterator.empty
  }
}
