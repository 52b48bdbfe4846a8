package org.apache.mxnet.io

import org.apache.mxnet.Networks._
import org.apache.mxnet._

class IteratorsSuite extends ScopedSuite {
  import IteratorsSuite._

  test("a short last batch is padded, dropped or rolled over") {
    assertEquals(pass(rows(5, 2)), "01/0 23/0 40/1")
    assertEquals(pass(rows(5, 2, "discard")), "01/0 23/0")
    assertEquals(pass(rows(5, 2, "roll_over")), "01/0 23/0 40/0")
    assertEquals(pass(rows(2, 5)), "01010/3")
  }

  test("an iterator describes its batches, ends, and starts again") {
    val batches = ResourceScope.using()(rows(3, 2))
    assertEquals(
      batches.provideDataDesc ++ batches.provideLabelDesc,
      Vector("data", "label").map(DataDesc(_, Shape(2)))
    )
    assertEquals(batches.toVector.map(_.index), Vector(Vector(0L, 1L), Vector(2L, 0L)))
    intercept[NoSuchElementException](batches.next())
    batches.reset()
    assertValues(batches.next().label.head, 0, 10)
  }

  test("the builder keeps names and types, and bad arguments are named") {
    val ids = vector(1, 2, 3).asType(DType.Int32)
    val batches = new NDArrayIter.Builder().addData("ids", ids).setBatchSize(2).build()
    assertEquals(batches.provideDataDesc.head, DataDesc("ids", Shape(2), DType.Int32))
    assertEquals(batches.toVector.last.data.head.dtype, DType.Int32)
    assertMentions(intercept[IllegalArgumentException](rows(3, 0)), "0")
    assertMentions(intercept[IllegalArgumentException](rows(3, 1, "drop")), "drop")
    assertMentions(intercept[IllegalArgumentException](new NDArrayIter(IndexedSeq(ids, vector(1)))), "data_1")
  }

  test("ResizeIter wraps round, and rewinds its source only if asked") {
    val resized = new ResizeIter(rows(2, 1), 3, resetInternal = false)
    assertEquals(pass(resized), "0/0 1/0 0/0")
    resized.reset()
    assertEquals(pass(resized), "1/0 0/0 1/0")
  }
}

object IteratorsSuite {
  def rows(count: Int, batchSize: Int, last: String = "pad"): NDArrayIter = {
    val data = NDArray.arange(count.toFloat)
    new NDArrayIter(IndexedSeq(data), IndexedSeq(data * 10), batchSize, lastBatchHandle = last)
  }

  /** Each batch as its first array's values, and its padding. */
  def pass(batches: DataIter): String =
    batches.map(batch => s"${values(batch.data.head).map(_.toInt).mkString}/${batch.pad}").mkString(" ")
}
