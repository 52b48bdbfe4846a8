package org.apache.mxnet

import scala.annotation.varargs
import scala.collection.immutable.ListMap

/**
 * One batch of inputs.
 *
 * @param pad how many rows at the end only fill up the batch
 * @param label null or empty where there are no labels
 * @param index the rows' positions in the data set, or null
 */
class DataBatch private (
    val pad: Int,
    val data: IndexedSeq[NDArray],
    val label: IndexedSeq[NDArray],
    val index: IndexedSeq[Long],
    val bucketKey: AnyRef,
    dataDescs: IndexedSeq[DataDesc],
    labelDescs: IndexedSeq[DataDesc]
) extends ResourceHolder {

  def this(
      data: collection.IndexedSeq[NDArray],
      label: collection.IndexedSeq[NDArray],
      index: collection.IndexedSeq[Long],
      pad: Int,
      bucketKey: AnyRef = null,
      providedDataDesc: collection.IndexedSeq[DataDesc] = null,
      providedLabelDesc: collection.IndexedSeq[DataDesc] = null
  ) = this(
    pad,
    DataBatch.frozen(data),
    DataBatch.frozen(label),
    DataBatch.frozen(index),
    bucketKey,
    DataBatch.frozen(providedDataDesc),
    DataBatch.frozen(providedLabelDesc)
  )

  @deprecated("Describe the inputs with DataDesc", "1.3.0")
  def this(
      data: collection.IndexedSeq[NDArray],
      label: collection.IndexedSeq[NDArray],
      index: collection.IndexedSeq[Long],
      pad: Int,
      bucketKey: AnyRef,
      providedData: ListMap[String, Shape],
      providedLabel: ListMap[String, Shape]
  ) = this(data, label, index, pad, bucketKey, DataBatch.descs(providedData), DataBatch.descs(providedLabel))

  @deprecated("Describe the inputs with DataDesc", "1.3.0")
  def this(
      data: collection.IndexedSeq[NDArray],
      label: collection.IndexedSeq[NDArray],
      index: collection.IndexedSeq[Long],
      pad: Int,
      bucketKey: AnyRef,
      providedData: ListMap[String, Shape]
  ) = this(data, label, index, pad, bucketKey, DataBatch.descs(providedData), DataBatch.descs(null))

  /** Disposes the data and label arrays. */
  def dispose(): Unit = arrays.foreach(_.dispose())

  @deprecated("Use provideDataDesc", "1.3.0")
  def provideData: ListMap[String, Shape] = DataBatch.shapes(dataDescs)

  @deprecated("Use provideLabelDesc", "1.3.0")
  def provideLabel: ListMap[String, Shape] = DataBatch.shapes(labelDescs)

  /** The description of `data` that the batch was given, or null. */
  def provideDataDesc: IndexedSeq[DataDesc] = dataDescs

  /** The description of `label` that the batch was given, or null. */
  def provideLabelDesc: IndexedSeq[DataDesc] = labelDescs

  override def heldResources: AnyRef = arrays

  private def arrays: Seq[NDArray] = Seq(data, label).filter(_ != null).flatten.filter(_ != null)
}

object DataBatch {

  /** Builds a batch from Java. Only the data is required. */
  class Builder {
    private var data: IndexedSeq[NDArray] = _
    private var label: IndexedSeq[NDArray] = _
    private var index: IndexedSeq[Long] = _
    private var pad = 0
    private var bucketKey: AnyRef = _
    private var dataDescs: IndexedSeq[DataDesc] = _
    private var labelDescs: IndexedSeq[DataDesc] = _

    @varargs def setData(data: NDArray*): Builder = { this.data = data.toVector; this }

    @varargs def setLabel(label: NDArray*): Builder = { this.label = label.toVector; this }

    @varargs def setIndex(index: Long*): Builder = { this.index = index.toVector; this }

    def setPad(pad: Int): Builder = { this.pad = pad; this }

    def setBucketKey(bucketKey: AnyRef): Builder = { this.bucketKey = bucketKey; this }

    def provideDataDesc(dataDesc: collection.IndexedSeq[DataDesc]): Builder = {
      dataDescs = frozen(dataDesc)
      this
    }

    def provideLabelDesc(labelDesc: collection.IndexedSeq[DataDesc]): Builder = {
      labelDescs = frozen(labelDesc)
      this
    }

    def build(): DataBatch = {
      require(data != null, "a batch needs data: call setData")
      new DataBatch(data, label, index, pad, bucketKey, dataDescs, labelDescs)
    }
  }

  private def frozen[A](items: collection.IndexedSeq[A]): IndexedSeq[A] =
    if (items == null) null else items.toIndexedSeq

  private def descs(shapes: ListMap[String, Shape]): IndexedSeq[DataDesc] =
    if (shapes == null) null else shapes.toVector.map { case (name, shape) => DataDesc(name, shape) }

  private[mxnet] def shapes(descs: IndexedSeq[DataDesc]): ListMap[String, Shape] =
    if (descs == null) null else ListMap(descs.map(desc => desc.name -> desc.shape): _*)
}
