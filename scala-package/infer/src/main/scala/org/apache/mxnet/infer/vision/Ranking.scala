package org.apache.mxnet.infer.vision

import org.apache.mxnet.Shape

private[infer] object Ranking {

  /** The `count` items that score highest, best first. Ties keep their order, and NaN comes last. */
  def best[A](items: Vector[A], count: Int)(score: A => Double): Vector[A] = {
    def rank(item: A) = if (score(item).isNaN) Double.NegativeInfinity else score(item)
    items.sortWith(rank(_) > rank(_)).take(count)
  }

  /** MXNet's `topK`: without one, all items stay in their order. */
  def bestIfAsked[A](items: Vector[A], topK: Option[Int])(score: A => Double): Vector[A] =
    topK.fold(items)(best(items, _)(score))

  /** The scores in each row of a classifier's output. */
  def classesIn(output: Shape): Long = output.toLongs.drop(1).product
}
