package org.apache.mxnet.io

import java.util.concurrent.{CompletableFuture, Executors}

import scala.util.{Success, Try}

import org.apache.mxnet.{DataBatch, DataDesc, DataIter, ResourceHolder}

/**
 * Joins the batches of several iterators, and reads the next ones in the background meanwhile.
 * A failure of one of them is thrown by `hasNext` or `next`. Since other threads make the batches, they belong to
 * no scope: dispose them, or leave them to the garbage collector.
 *
 * @param dataNames for each iterator, new names for its data
 * @param labelNames for each iterator, new names for its labels
 */
class PrefetchingIter(
    iters: collection.IndexedSeq[DataIter],
    dataNames: collection.IndexedSeq[Map[String, String]] = null,
    labelNames: collection.IndexedSeq[Map[String, String]] = null
) extends LookaheadIter
    with ResourceHolder {
  require(iters.nonEmpty, "there must be at least one iterator to read from")

  private val sources = iters.toVector
  private val dataDescs = renamed(sources.map(_.provideDataDesc), dataNames)
  private val labelDescs = renamed(sources.map(_.provideLabelDesc), labelNames)
  private val fetched = Array.fill[Try[Option[DataBatch]]](sources.length)(Success(None))
  private var disposed = false
  private var reading = startReading()

  /** The task that reads the next batch of iterator `i`. */
  def prefetchFunc(i: Int): Runnable =
    () => fetched(i) = Try(if (sources(i).hasNext) Some(sources(i).next()) else None)

  private[io] override def fetch(): Option[DataBatch] = {
    requireOpen()
    reading.join()
    val batches = fetched.toVector.flatMap(_.get)
    if (batches.isEmpty) None
    else {
      require(batches.length == sources.length, "the iterators differ in their number of batches")
      val pads = batches.map(_.pad).distinct
      require(pads.length == 1, s"the iterators pad a batch differently: by ${pads.mkString(" and ")} rows")
      reading = startReading()
      val labels = batches.map(_.label).filter(_ != null).flatten
      Some(new DataBatch(batches.flatMap(_.data), labels, batches.head.index, pads.head))
    }
  }

  private[io] override def rewind(): Unit = {
    requireOpen()
    reading.join()
    sources.foreach(_.reset())
    reading = startReading()
  }

  /** Stops reading ahead. The iterators are free for other use once this returns. */
  def dispose(): Unit = {
    disposed = true
    reading.join()
  }

  override def batchSize: Int = sources.head.batchSize

  override def provideDataDesc: IndexedSeq[DataDesc] = dataDescs

  override def provideLabelDesc: IndexedSeq[DataDesc] = labelDescs

  override def heldResources: AnyRef = sources

  private[mxnet] override def makesNewArrays: Boolean = sources.forall(_.makesNewArrays)

  private def requireOpen(): Unit =
    if (disposed) throw new IllegalStateException("this PrefetchingIter has been disposed")

  private def startReading(): CompletableFuture[Void] = CompletableFuture.allOf(
    sources.indices.map(i => CompletableFuture.runAsync(prefetchFunc(i), PrefetchingIter.readers)): _*
  )

  private def renamed(
      descs: Vector[IndexedSeq[DataDesc]],
      names: collection.IndexedSeq[Map[String, String]]
  ): IndexedSeq[DataDesc] = {
    require(
      names == null || names.length == descs.length,
      s"${descs.length} iterators need as many maps of names, not ${names.length}"
    )
    for {
      (group, i) <- descs.zipWithIndex if group != null
      desc <- group
    } yield if (names == null) desc else desc.copy(name = names(i).getOrElse(desc.name, desc.name))
  }
}

private object PrefetchingIter {

  // Daemon threads that end when idle, so that a forgotten iterator holds neither a thread nor the JVM.
  private val readers = Executors.newCachedThreadPool { task =>
    val thread = new Thread(task, "remx-prefetch")
    thread.setDaemon(true)
    thread
  }
}
