package org.apache.mxnet.io

import org.apache.mxnet._

/**
 * Cuts arrays into batches along their first axis. A full batch is a view of the arrays, not a copy.
 *
 * @param shuffle must be false
 * @param lastBatchHandle what becomes of a short last batch: `discard` drops it, `pad` fills it up with the first
 *   rows and counts them in `pad`, and `roll_over` fills it up without counting them
 */
class NDArrayIter(
    data: collection.IndexedSeq[(DataDesc, NDArray)],
    label: collection.IndexedSeq[(DataDesc, NDArray)],
    dataBatchSize: Int,
    shuffle: Boolean,
    lastBatchHandle: String
) extends DescribedIter
    with ResourceHolder {

  /** Names a single array `dataName` or `labelName`, and several `data_0`, `data_1` and so on. */
  def this(
      data: collection.IndexedSeq[NDArray],
      label: collection.IndexedSeq[NDArray] = IndexedSeq.empty,
      dataBatchSize: Int = 1,
      shuffle: Boolean = false,
      lastBatchHandle: String = "pad",
      dataName: String = "data",
      labelName: String = "label"
  ) = this(
    NDArrayIter.named(data, dataName),
    NDArrayIter.named(label, labelName),
    dataBatchSize,
    shuffle,
    lastBatchHandle
  )

  require(data != null && data.nonEmpty, "there must be at least one data array")
  require(label != null, "label must not be null; pass an empty sequence for no labels")
  require(dataBatchSize > 0, s"the batch size must be positive, not $dataBatchSize")
  require(!shuffle, "NDArrayIter does not shuffle")
  require(
    Set("pad", "discard", "roll_over")(lastBatchHandle),
    s"lastBatchHandle must be pad, discard or roll_over, not $lastBatchHandle"
  )

  /** How many rows one pass reads. */
  val numData: Int = {
    val rows = data.head._2.shape.head
    for ((desc, array) <- data ++ label)
      require(array.shape.head >= rows, s"${desc.name} has ${array.shape.head} rows, but needs $rows")
    if (lastBatchHandle != "discard") rows
    else {
      require(dataBatchSize <= rows, s"$rows rows do not fill one batch of $dataBatchSize")
      rows - rows % dataBatchSize
    }
  }

  /** The data, less any discarded rows. */
  val initData: IndexedSeq[(DataDesc, NDArray)] = trimmed(data)

  /** The labels, less any discarded rows. */
  val initLabel: IndexedSeq[(DataDesc, NDArray)] = trimmed(label)

  /** How many data arrays there are. */
  val numSource: Int = initData.length

  /** The first row of the current batch; negative before the first. */
  private var cursor = -dataBatchSize

  def hardReset(): Unit = cursor = -dataBatchSize

  override def reset(): Unit = hardReset()

  override def hasNext: Boolean = end < numData

  @throws(classOf[NoSuchElementException])
  override def next(): DataBatch = {
    if (!hasNext) throw new NoSuchElementException("no batch is left; call reset to start again")
    cursor += dataBatchSize
    super.next()
  }

  override def getData(): IndexedSeq[NDArray] = initData.map(source => currentRows(source._2))

  override def getLabel(): IndexedSeq[NDArray] = initLabel.map(source => currentRows(source._2))

  override def getIndex(): IndexedSeq[Long] = (cursor.toLong until end).map(_ % numData)

  override def getPad(): Int = if (lastBatchHandle == "pad") math.max(end - numData, 0L).toInt else 0

  override def provideDataDesc: IndexedSeq[DataDesc] = dataDescs

  override def provideLabelDesc: IndexedSeq[DataDesc] = labelDescs

  override def batchSize: Int = dataBatchSize

  override def heldResources: AnyRef = (initData, initLabel)

  private[mxnet] override def makesNewArrays: Boolean = getClass == classOf[NDArrayIter]

  private val dataDescs = described(initData)
  private val labelDescs = described(initLabel)

  private def end: Long = cursor.toLong + dataBatchSize

  private def trimmed(sources: collection.IndexedSeq[(DataDesc, NDArray)]): IndexedSeq[(DataDesc, NDArray)] =
    sources.toVector.map { case (desc, array) =>
      (desc, if (array.shape.head == numData) array else array.slice(0, numData))
    }

  private def described(sources: IndexedSeq[(DataDesc, NDArray)]): IndexedSeq[DataDesc] =
    sources.map { case (desc, array) => desc.copy(shape = Shape(dataBatchSize) ++ array.shape.drop(1)) }

  private def currentRows(array: NDArray): NDArray = {
    if (cursor < 0) throw new IllegalStateException("there is no current batch; call next first")
    if (end <= numData) array.slice(cursor, end.toInt)
    else
      ResourceScope.using() {
        val missing = (end - numData).toInt
        val rest = if (missing % numData == 0) Nil else List(array.slice(0, missing % numData))
        NDArray.concatenate(array.slice(cursor, numData) :: List.fill(missing / numData)(array) ::: rest)
      }
  }
}

object NDArrayIter {

  /** Builds an iterator over named arrays. The batch size is 1 and the last batch is padded, unless set. */
  class Builder {
    private var data = Vector.empty[(DataDesc, NDArray)]
    private var label = Vector.empty[(DataDesc, NDArray)]
    private var batchSize = 1
    private var lastBatchHandle = "pad"

    def addData(name: String, data: NDArray): Builder = addDataWithDesc(describe(name, data), data)

    def addLabel(name: String, label: NDArray): Builder = addLabelWithDesc(describe(name, label), label)

    def addDataWithDesc(dataDesc: DataDesc, data: NDArray): Builder = { this.data :+= dataDesc -> data; this }

    def addLabelWithDesc(labelDesc: DataDesc, label: NDArray): Builder = {
      this.label :+= labelDesc -> label
      this
    }

    def setBatchSize(batchSize: Int): Builder = { this.batchSize = batchSize; this }

    def setLastBatchHandle(lastBatchHandle: String): Builder = {
      this.lastBatchHandle = lastBatchHandle; this
    }

    def build(): NDArrayIter = new NDArrayIter(data, label, batchSize, false, lastBatchHandle)
  }

  private def describe(name: String, array: NDArray): DataDesc = DataDesc(name, array.shape, array.dtype)

  private def named(arrays: collection.IndexedSeq[NDArray], name: String): Vector[(DataDesc, NDArray)] =
    if (arrays == null) null
    else
      arrays.toVector.zipWithIndex.map { case (array, i) =>
        (describe(if (arrays.length == 1) name else s"${name}_$i", array), array)
      }
}
