package org.apache.mxnet

import org.apache.mxnet.internal.jni.{Native, OperatorNatives}

/** Random arrays. `NDArray.random` has more distributions. */
object Random {

  /** Samples from `low` up to, but without, `high`: into `out`, or else into a new array of `shape` on `ctx`. */
  def uniform(
      low: Float,
      high: Float,
      shape: Shape = null,
      ctx: Context = null,
      out: NDArray = null
  ): NDArray =
    sample("_random_uniform", Map("low" -> low.toString, "high" -> high.toString), shape, ctx, out)

  /** Samples with mean `loc` and deviation `scale`: into `out`, or else into a new array of `shape` on `ctx`. */
  def normal(
      loc: Float,
      scale: Float,
      shape: Shape = null,
      ctx: Context = null,
      out: NDArray = null
  ): NDArray =
    sample("_random_normal", Map("loc" -> loc.toString, "scale" -> scale.toString), shape, ctx, out)

  /** Makes the random operators that follow repeatable, on all threads. The numbers are not MXNet's. */
  def seed(seedState: Int): Unit = Native.call(OperatorNatives.seed(seedState.toLong))

  private def sample(
      op: String,
      attrs: Map[String, String],
      shape: Shape,
      ctx: Context,
      out: NDArray
  ): NDArray =
    if (out != null) {
      require(shape == null && ctx == null, "give either out, or a shape and a context")
      NDArray.invokeInto(op, Nil, attrs, Seq(out)).head
    } else {
      require(shape != null, "give either out or a shape")
      NDArray
        .invoke(op, Nil, attrs ++ Map("shape" -> shape.toString, "ctx" -> Context.resolve(ctx).toString))
        .head
    }
}
