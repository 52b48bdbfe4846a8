package org.apache.mxnet.internal.arrays

import org.apache.mxnet.{Context, DType, Shape, SparseFormat}
import org.apache.mxnet.internal.jni.ArrayNatives

/** What never changes about an array. Asking for it crosses no boundary, and messages can outlive the array. */
private[mxnet] final case class ArrayInfo(
    shape: Shape,
    dtype: DType.DType,
    format: SparseFormat.SparseFormat,
    context: Context
) {
  override def toString: String = s"$shape $context $dtype"
}

private[mxnet] object ArrayInfo {
  def of(handle: Long, ctx: Context): ArrayInfo = {
    val facts = ArrayNatives.describe(handle)
    ArrayInfo(
      Shape.fromLongs(facts.drop(2)),
      DType(facts(0).toInt),
      SparseFormat(facts(1).toInt),
      Context.resolve(ctx)
    )
  }
}
