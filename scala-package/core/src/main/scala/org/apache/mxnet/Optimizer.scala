package org.apache.mxnet

import scala.collection.mutable

import org.apache.mxnet.internal.training.StatefulUpdater

/**
 * A rule that moves weights against their gradients. Each weight has an index, and a state from `createState`.
 * The package `optimizer` has the built-in ones. One thread at a time may use it.
 */
abstract class Optimizer extends java.io.Serializable {
  protected val lrMult: mutable.Map[Either[Int, String], Float] = mutable.Map.empty
  protected val wdMult: mutable.Map[Either[Int, String], Float] = mutable.Map.empty

  /** The most updates that any one weight has had. */
  protected var numUpdate: Int = 0
  protected val indexUpdateCount: mutable.Map[Int, Int] = mutable.Map.empty

  /** Whether only the indices in `weightSet` decay. */
  protected var specialized: Boolean = false
  protected val weightSet: mutable.Set[Int] = mutable.Set.empty
  protected var rescaleGrad: Float = 1
  @transient protected var symbol: Symbol = _
  protected var idx2name: Map[Int, String] = _

  /** Changes `weight` and its `state` in place. */
  def update(index: Int, weight: NDArray, grad: NDArray, state: AnyRef): Unit

  /**
   * What the optimizer remembers of one weight, or null. That of a built-in optimizer belongs to no
   * [[ResourceScope]]: it lives until `disposeState`, or until it is unreachable.
   */
  def createState(index: Int, weight: NDArray): AnyRef

  def disposeState(state: AnyRef): Unit

  def serializeState(state: AnyRef): Array[Byte]

  def deserializeState(bytes: Array[Byte]): AnyRef

  @deprecated("Use setLrMult", "0.10.0")
  def setLrScale(lrScale: Map[Int, Float]): Unit =
    setLrMult(lrScale.map { case (index, factor) => (Left(index): Either[Int, String], factor) })

  /** Factors of the learning rate, by a weight's index or its name. */
  def setLrMult(argsLrMult: Map[Either[Int, String], Float]): Unit = lrMult ++= argsLrMult

  /** Factors of the weight decay, by a weight's index or its name. */
  def setWdMult(argsWdMult: Map[Either[Int, String], Float]): Unit = wdMult ++= argsWdMult

  /** Limits decay to names that end in `weight`. Those that end in `data` or `label` have no index. */
  def setArgNames(argNames: collection.Seq[String]): Unit = if (argNames != null) {
    specialized = true
    val indexed = argNames.filterNot(name => name.endsWith("data") || name.endsWith("label"))
    weightSet ++= indexed.indices.filter(indexed(_).endsWith("weight"))
  }

  /** The factor of every gradient: usually one over the batch size. */
  def setRescaleGrad(rescaleGrad: Float): Unit = this.rescaleGrad = rescaleGrad

  /** Takes over the `lr_mult` and `wd_mult` of the graph's variables. */
  def setSymbol(sym: Symbol): Unit = {
    symbol = sym
    if (sym != null) {
      val attributes = sym.attrMap()
      for {
        name <- sym.listArguments()
        stated <- attributes.get(name).toList
        (key, factors) <- List("lr_mult" -> lrMult, "wd_mult" -> wdMult)
        factor <- stated.get(s"__${key}__").orElse(stated.get(key))
      } factors(Right(name)) = factor.toFloat
    }
  }

  /** Names the indices. Unless it has a factor of its own, only a name that ends in `_weight` or `_gamma` decays. */
  def setIdx2Name(paramIdx2Name: Map[Int, String]): Unit = {
    idx2name = paramIdx2Name
    if (paramIdx2Name != null)
      for (name <- paramIdx2Name.values if !name.endsWith("_weight") && !name.endsWith("_gamma"))
        wdMult.getOrElseUpdate(Right(name), 0f)
  }

  protected def updateCount(index: Int): Unit = {
    indexUpdateCount(index) = indexUpdateCount.getOrElse(index, 0) + 1
    numUpdate = math.max(numUpdate, indexUpdateCount(index))
  }

  protected def getLr(index: Int, lr: Float): Float = lr * factorOf(index, lrMult)

  protected def getWd(index: Int, wd: Float): Float =
    if (specialized && !weightSet(index)) 0f else wd * factorOf(index, wdMult)

  /** How far training has come, which a resumed run needs beside the states. */
  private[mxnet] def progress: Optimizer.Progress = Optimizer.Progress(indexUpdateCount.toMap, None)

  private[mxnet] def resume(progress: Optimizer.Progress): Unit = {
    indexUpdateCount.clear()
    indexUpdateCount ++= progress.updates
    numUpdate = progress.updates.values.foldLeft(0)(math.max)
  }

  private def factorOf(index: Int, factors: mutable.Map[Either[Int, String], Float]): Float = {
    def byName = Option(idx2name).flatMap(_.get(index)).flatMap(name => factors.get(Right(name)))
    factors.get(Left(index)).orElse(byName).getOrElse(1f)
  }
}

object Optimizer {

  /** Applies `optimizer`, and keeps a state for each key. It is also an [[MXKVStoreCachedStates]]. */
  def getUpdater(optimizer: Optimizer): MXKVStoreUpdater = new StatefulUpdater(optimizer)

  /** @param clock the index whose updates an optimizer counts as time, and that time */
  private[mxnet] final case class Progress(updates: Map[Int, Int], clock: Option[(Int, Int)])
}
