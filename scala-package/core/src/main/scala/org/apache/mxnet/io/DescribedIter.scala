package org.apache.mxnet.io

import scala.collection.immutable.ListMap

import org.apache.mxnet.{DataBatch, DataIter, NDArray, Shape}

/** Derives the deprecated shape maps from the descriptors. */
private[mxnet] abstract class DescribedIter extends DataIter {
  @deprecated("Use provideDataDesc", "1.3.0")
  override def provideData: ListMap[String, Shape] = DataBatch.shapes(provideDataDesc)

  @deprecated("Use provideLabelDesc", "1.3.0")
  override def provideLabel: ListMap[String, Shape] = DataBatch.shapes(provideLabelDesc)
}

/** An iterator that has to fetch a batch to know whether there is one. That batch is the current one. */
private[io] abstract class LookaheadIter extends DescribedIter {
  private var latest: Option[DataBatch] = None
  private var delivered = true

  private[io] def fetch(): Option[DataBatch]

  private[io] def rewind(): Unit

  override def reset(): Unit = {
    latest = None
    delivered = true
    rewind()
  }

  override def hasNext: Boolean = {
    if (delivered) fetch().foreach { batch =>
      latest = Some(batch)
      delivered = false
    }
    !delivered
  }

  @throws(classOf[NoSuchElementException])
  override def next(): DataBatch = {
    if (!hasNext) throw new NoSuchElementException("no batch is left; call reset to start again")
    delivered = true
    current
  }

  override def getData(): IndexedSeq[NDArray] = current.data

  override def getLabel(): IndexedSeq[NDArray] = current.label

  override def getIndex(): IndexedSeq[Long] = current.index

  override def getPad(): Int = current.pad

  private def current: DataBatch =
    latest.getOrElse(throw new IllegalStateException("there is no current batch; call next first"))
}
