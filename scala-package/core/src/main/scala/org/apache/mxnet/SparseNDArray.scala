package org.apache.mxnet

import org.apache.mxnet.internal.arrays.ArrayInfo
import org.apache.mxnet.internal.jni.{ArrayNatives, Native}
import org.apache.mxnet.internal.memory.Lineage

/** An array that stores only its non-zero rows (`row_sparse`) or elements (`csr`). It has no views. */
@SerialVersionUID(1L)
class SparseNDArray private[mxnet] (newHandle: Long, newInfo: ArrayInfo) extends NDArray(newHandle, newInfo) {

  /** A dense copy. */
  def toDense: NDArray = convert(dtype, SparseFormat.DEFAULT, context)

  /** A dense copy of a row, without the first axis. Row -1 is the last. */
  override def at(idx: Int): NDArray = NDArray.withTemporary(slice(rowIndex(idx))) { row =>
    NDArray.withTemporary(row.convert(dtype, SparseFormat.DEFAULT, context))(_.at(0))
  }

  /** A copy of rows `start` up to, but without, `end`. */
  override def slice(start: Int, end: Int): NDArray = {
    val rows = NDArray.invoke("slice", Seq(this), Map("begin" -> s"($start,)", "end" -> s"($end,)")).head
    rows.lineage = Lineage.Empty
    rows
  }

  /** A copy of the stored rows or values. */
  def getData: NDArray = part(ArrayNatives.storedValues(handle))

  /** A copy of the row of each stored row, or the column of each stored value, as int64. */
  def getIndices: NDArray = part(ArrayNatives.storedIndices(handle, rowStarts = false))

  /** A copy of where each row of a `csr` array starts among the values, then their count, as int64. */
  def getIndptr: NDArray = {
    require(
      sparseFormat == SparseFormat.CSR,
      s"only a csr array has row starts, and this one is $sparseFormat"
    )
    part(ArrayNatives.storedIndices(handle, rowStarts = true))
  }

  private[mxnet] override def printedValues: String =
    if (bytesAllocated > SparseNDArray.MaxPrintedBytes) s"[$sparseFormat values]"
    else NDArray.withTemporary(toDense)(_.printedValues)

  private def part(copy: => Long): NDArray = {
    val device = context
    NDArray.wrap(Native.call(copy), device)
  }
}

/** Makes sparse arrays from their parts, which are copied. Indices must ascend, and lie inside the shape. */
object SparseNDArray {

  /** Printing goes through a dense copy. */
  private val MaxPrintedBytes = 64L << 20

  /**
   * A matrix in compressed sparse rows.
   *
   * @param indices the column of each value in `data`
   * @param indptr where each row starts in `data`, then the length of `data`
   */
  def csrMatrix(
      data: Array[Float],
      indices: Array[Float],
      indptr: Array[Float],
      shape: Shape,
      ctx: Context
  ): SparseNDArray =
    NDArray.withTemporary(NDArray.array(data, Shape(data.length), ctx)) { values =>
      compress(values, whole(indices), whole(indptr), shape, ctx)
    }

  /**
   * An array of which only some rows are stored.
   *
   * @param data the stored rows, as nested arrays
   * @param indices the position of each
   */
  def rowSparseArray(data: Array[_], indices: Array[Float], shape: Shape, ctx: Context): SparseNDArray =
    NDArray.withTemporary(NDArray.toNDArray(data, ctx))(compress(_, whole(indices), null, shape, ctx))

  /** An array of which only the rows `data` are stored, at the positions `indices`. */
  def rowSparseArray(data: NDArray, indices: NDArray, shape: Shape, ctx: Context): SparseNDArray =
    compress(data, indices.toFloat64Array.map(whole), null, shape, ctx)

  /** A copy of a `row_sparse` array that keeps only the given rows. */
  def retain(sparseNDArray: SparseNDArray, indices: Array[Float]): SparseNDArray = {
    val format = sparseNDArray.sparseFormat
    require(format == SparseFormat.ROW_SPARSE, s"retain takes a row_sparse array, not a $format one")
    NDArray.withTemporary(NDArray.array(indices, Shape(indices.length), sparseNDArray.context)) { rows =>
      NDArray.invoke("_sparse_retain", Seq(sparseNDArray, rows), Map.empty[String, String]).head.toSparse()
    }
  }

  private def compress(
      values: NDArray,
      indices: Array[Long],
      starts: Array[Long],
      shape: Shape,
      ctx: Context
  ) =
    NDArray.madeOn(ctx)(ArrayNatives.compress(values.handle, indices, starts, shape.toLongs)).toSparse()

  private def whole(indices: Array[Float]): Array[Long] = indices.map(index => whole(index.toDouble))

  private def whole(index: Double): Long = {
    require(index.isWhole, s"the index $index is not a whole number")
    index.toLong
  }
}
