package org.apache.mxnet.io

import org.apache.mxnet.{DataBatch, DataDesc, DataIter, ResourceHolder}

/**
 * Gives exactly `reSize` batches of `dataIter` per pass, and starts it again whenever it runs out.
 *
 * @param resetInternal whether `reset` also rewinds `dataIter`
 */
class ResizeIter(dataIter: DataIter, reSize: Int, resetInternal: Boolean = true)
    extends LookaheadIter
    with ResourceHolder {
  private var fetched = 0

  private[io] override def fetch(): Option[DataBatch] =
    if (fetched >= reSize) None
    else {
      if (!dataIter.hasNext) dataIter.reset()
      fetched += 1
      Some(dataIter.next())
    }

  private[io] override def rewind(): Unit = {
    fetched = 0
    if (resetInternal) dataIter.reset()
  }

  override def batchSize: Int = dataIter.batchSize

  override def provideDataDesc: IndexedSeq[DataDesc] = dataIter.provideDataDesc

  override def provideLabelDesc: IndexedSeq[DataDesc] = dataIter.provideLabelDesc

  override def heldResources: AnyRef = dataIter

  private[mxnet] override def makesNewArrays: Boolean = dataIter.makesNewArrays
}
