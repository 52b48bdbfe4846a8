package org.apache.mxnet.io

import java.nio.{ByteBuffer, ByteOrder}
import java.util.concurrent.{
  CompletableFuture,
  CompletionException,
  LinkedBlockingQueue,
  ThreadFactory,
  ThreadPoolExecutor
}
import java.util.concurrent.TimeUnit.SECONDS

import scala.collection.mutable

import org.apache.mxnet._
import org.apache.mxnet.internal.data.{Examples, Options, Slot}

/**
 * Cuts examples into batches, which other threads load into the heap ahead of time. The arrays are made by the
 * caller's thread, so they join its scope. It holds no file open, and its threads end when they are idle.
 */
private[mxnet] final class FileIter(examples: Examples, options: Options) extends DescribedIter {
  override val batchSize: Int = options.int("batch_size", examples.defaultBatchSize, least = 1)
  private val depth = options.int("prefetch_buffer", Some(4), least = 1)
  private val dtype = options.dtype.getOrElse(examples.dtype)
  options.ignore("ctx")

  override val provideDataDesc: IndexedSeq[DataDesc] = described("data", examples.dataShape)
  override val provideLabelDesc: IndexedSeq[DataDesc] =
    described("label", if (examples.labelShape == Shape(1)) Shape() else examples.labelShape)

  if (examples.lastBatch == Examples.Dropped && examples.count < batchSize)
    throw new MXNetError(s"${examples.count} examples do not fill one batch of $batchSize")

  private val workers =
    new ThreadPoolExecutor(
      examples.threads,
      examples.threads,
      5,
      SECONDS,
      new LinkedBlockingQueue[Runnable],
      FileIter.Daemons
    )
  workers.allowCoreThreadTimeOut(true)

  private val ahead = mutable.Queue.empty[FileIter.Batch]
  private var current: Option[FileIter.Batch] = None
  private var pass = 0
  private var order = examples.order(pass)

  /** The places in this pass at which it began, and at which the next batch to load and to deliver begin. */
  private var start, loaded, delivered = 0L

  loadAhead()

  /** After a batch that was filled up from the next pass, that pass goes on behind those examples. */
  override def reset(): Unit = if (delivered > 0) {
    if (delivered > start) {
      pass += 1
      order = examples.order(pass)
    }
    val rollsOver = examples.lastBatch == Examples.RolledOver && delivered > examples.count
    start = if (rollsOver) delivered % examples.count else 0
    loaded = start
    delivered = start
    current = None
    ahead.foreach(_.cancel())
    ahead.clear()
    loadAhead()
  }

  override def hasNext: Boolean = ahead.nonEmpty

  /** A batch that cannot be read throws, and the next call goes on behind it. */
  @throws(classOf[NoSuchElementException])
  override def next(): DataBatch = {
    if (!hasNext) throw new NoSuchElementException("no batch is left; call reset to start again")
    current = Some(ahead.dequeue())
    delivered += batchSize
    loadAhead()
    super.next()
  }

  override def getData(): IndexedSeq[NDArray] = array(batch.data, provideDataDesc.head)

  override def getLabel(): IndexedSeq[NDArray] = array(batch.labels, provideLabelDesc.head)

  override def getIndex(): IndexedSeq[Long] = batch.ids.toVector

  override def getPad(): Int = batch.pad

  private[mxnet] override def makesNewArrays: Boolean = true

  private def batch: FileIter.Batch = {
    val chosen = current.orElse(ahead.headOption)
    chosen.getOrElse(throw new IllegalStateException("there is no current batch; call next first")).awaited
  }

  private def array(values: ByteBuffer, desc: DataDesc): IndexedSeq[NDArray] = {
    def read = NDArray.fromBuffer(values.duplicate, desc.shape, examples.dtype, Context.cpu())
    Vector(if (dtype == examples.dtype) read else NDArray.withTemporary(read)(_.asType(dtype)))
  }

  private def described(role: String, shape: Shape): IndexedSeq[DataDesc] = {
    val bytes = shape.toLongs.foldLeft(BigInt(batchSize))(_ * _) * DType.sizeOf(examples.dtype)
    require(
      bytes < Int.MaxValue - 8,
      s"a batch of $batchSize examples of the shape $shape is over the limit of 2 GiB"
    )
    Vector(DataDesc(options.text(s"${role}_name").getOrElse(role), Shape(batchSize) ++ shape, dtype))
  }

  private def loadAhead(): Unit = {
    val least = if (examples.lastBatch == Examples.Dropped) batchSize else 1
    while (ahead.length < depth && examples.count - loaded >= least) {
      ahead += load(loaded)
      loaded += batchSize
    }
  }

  private def load(first: Long): FileIter.Batch = {
    val own = math.min(batchSize.toLong, examples.count - first).toInt
    val filled = if (examples.lastBatch == Examples.RolledOver) batchSize else own
    val batch = new FileIter.Batch(examples, batchSize, batchSize - own)
    lazy val nextOrder = examples.order(pass + 1)
    val slots = Vector.tabulate(filled) { row =>
      if (row < own) batch.slot(row, order((first + row).toInt), pass)
      else batch.slot(row, nextOrder((row - own) % examples.count), pass + 1)
    }
    val source = examples
    batch.tasks = slots.grouped((filled - 1) / examples.threads + 1).toVector.map { share =>
      CompletableFuture.runAsync(() => source.load(share), workers)
    }
    batch
  }
}

private object FileIter {
  private val Daemons: ThreadFactory = { task =>
    val thread = new Thread(task, "remx-data")
    thread.setDaemon(true)
    thread
  }

  private final class Batch(examples: Examples, size: Int, val pad: Int) {
    val data: ByteBuffer = allocate(examples.dataShape)
    val labels: ByteBuffer = allocate(examples.labelShape)
    val ids: Array[Long] = new Array(size)
    var tasks: Seq[CompletableFuture[Void]] = Nil

    def slot(row: Int, example: Int, pass: Int): Slot = {
      def part(all: ByteBuffer) = {
        val length = all.capacity / size
        ByteBuffer.wrap(all.array, row * length, length).slice.order(ByteOrder.LITTLE_ENDIAN)
      }
      ids(row) = example.toLong
      new Slot(example, pass, part(data), part(labels), id => ids(row) = id)
    }

    def awaited: Batch =
      try {
        CompletableFuture.allOf(tasks: _*).join()
        this
      } catch { case failure: CompletionException => throw failure.getCause }

    def cancel(): Unit = tasks.foreach(_.cancel(false))

    private def allocate(shape: Shape): ByteBuffer =
      ByteBuffer.allocate(size * shape.product * DType.sizeOf(examples.dtype))
  }
}
