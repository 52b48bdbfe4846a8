package org.apache.mxnet

import scala.collection.immutable.ListMap

/** A source of batches that can be rewound. The `get` methods describe the current batch. */
abstract class DataIter extends Iterator[DataBatch] {

  /** Goes back to the first batch. */
  def reset(): Unit

  def batchSize: Int

  @throws(classOf[NoSuchElementException])
  def next(): DataBatch = new DataBatch(getData(), getLabel(), getIndex(), getPad())

  def getData(): IndexedSeq[NDArray]

  def getLabel(): IndexedSeq[NDArray]

  /** How many rows at the end only fill up the batch. */
  def getPad(): Int

  /** The rows' positions in the data set. */
  def getIndex(): IndexedSeq[Long]

  @deprecated("Use provideDataDesc", "1.3.0")
  def provideData: ListMap[String, Shape]

  @deprecated("Use provideLabelDesc", "1.3.0")
  def provideLabel: ListMap[String, Shape]

  /** The names and batch shapes of the data. */
  def provideDataDesc: IndexedSeq[DataDesc]

  /** The names and batch shapes of the labels. */
  def provideLabelDesc: IndexedSeq[DataDesc]

  /** The key that selects a graph from a [[SymbolGenerator]], or null. */
  def defaultBucketKey: AnyRef = null

  /** Whether a batch's arrays are sure to be new, and so free to be disposed once they have been used. */
  private[mxnet] def makesNewArrays: Boolean = false
}

/** A data set that makes a new [[DataIter]] for each pass. */
abstract class DataPack extends Iterable[DataBatch] {
  def iterator: DataIter
}
