package org.apache.mxnet

import SparseFormat._

class SparseNDArraySuite extends ScopedSuite {
  private def csr =
    SparseNDArray.csrMatrix(Array(7f, 8f, 9f), Array(0f, 2f, 1f), Array(0f, 2f, 2f, 3f), Shape(3, 3), null)
  private def rows =
    SparseNDArray.rowSparseArray(Array(Array(1f, 2f), Array(3f, 4f)), Array(0f, 2f), Shape(3, 2), null)

  test("parts go in and come out") {
    assertValues(csr.toDense, 7, 0, 8, 0, 0, 0, 0, 9, 0)
    assertEquals(
      Seq(csr.getData, csr.getIndices, csr.getIndptr),
      Seq(vector(7, 8, 9), vector(0, 2, 1), vector(0, 2, 2, 3))
    )
    assertEquals(SparseNDArray.rowSparseArray(rows.getData, rows.getIndices, Shape(3, 2), null), rows)
    assertValues(rows, 1, 2, 0, 0, 3, 4)
    intercept[IllegalArgumentException](rows.getIndptr)
  }

  test("formats convert both ways, and copies stay compressed") {
    assertEquals(
      Seq(csr.toDense, csr.toDense.toSparse(), rows.toSparse(Some(CSR)), csr.copy(), csr.toSparse())
        .map(_.sparseFormat),
      Seq(DEFAULT, ROW_SPARSE, CSR, CSR, CSR)
    )
    assertValues(csr.toDense.toSparse().getIndices, 0, 2)
    assertValues(rows.set(Array(0f, 0f, 5f, 0f, 0f, 0f)).toSparse().getIndices, 1)
  }

  test("rows are selected") {
    assertValues(SparseNDArray.retain(rows, Array(2f)), 0, 0, 0, 0, 3, 4)
    assertValues(csr.slice(1, 3), 0, 0, 0, 0, 9, 0)
    assertEquals(rows.at(-1), vector(3, 4))
    assert(rows.toString.startsWith("[\n [1.0,2.0]\n [0.0,0.0]"))
  }

  test("an array too large to be dense is made, copied and printed") {
    val huge = SparseNDArray.rowSparseArray(NDArray.ones(1, 1000), vector(5), Shape(2000000000, 1000), null)
    assert(NDArray.deserialize(huge.copy().serialize()).toString.contains("(2000000000,1000)"))
  }

  test("bad indices are refused") {
    def make(indices: Float*) = SparseNDArray.rowSparseArray(Array(1f, 2f), indices.toArray, Shape(3), null)
    intercept[MXNetError](make(0, 3))
    intercept[MXNetError](make(1))
    intercept[IllegalArgumentException](make(0, 1.5f))
  }
}
