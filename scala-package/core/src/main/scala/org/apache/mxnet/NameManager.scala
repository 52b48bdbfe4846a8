package org.apache.mxnet

import scala.collection.mutable

/** Names the symbols that are built without a name: `convolution0`, `convolution1`, and so on. */
class NameManager {

  /** How many names each hint has had. */
  val counter: mutable.Map[String, Int] = mutable.HashMap.empty

  /** Returns `name` if there is one, or else `hint` with its next number. */
  def get(name: Option[String], hint: String): String = name.getOrElse {
    counter.synchronized {
      val number = counter.getOrElse(hint, 0)
      counter(hint) = number + 1
      s"$hint$number"
    }
  }

  /** Runs `body` with this as the calling thread's current manager. */
  def withScope[T](body: => T): T = {
    val former = NameManager.current
    NameManager.active.set(this)
    try body
    finally NameManager.active.set(former)
  }
}

object NameManager {
  private val processWide = new NameManager
  private val active = ThreadLocal.withInitial[NameManager](() => processWide)

  /** The manager of the calling thread's innermost `withScope`, or else the one that all threads share. */
  def current: NameManager = active.get
}
