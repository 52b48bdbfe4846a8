package org.apache.mxnet

/** How an array stores its elements. The ids are those of MXNet's files. */
object SparseFormat extends Enumeration {
  type SparseFormat = Value

  /** Dense: every element is stored. */
  val DEFAULT: Value = Value(0, "default")

  /** Only some rows are stored, each in full. */
  val ROW_SPARSE: Value = Value(1, "row_sparse")

  /** A matrix in compressed sparse rows. */
  val CSR: Value = Value(2, "csr")
}
