package org.apache.mxnet.internal.training

import java.io.{
  ByteArrayInputStream,
  ByteArrayOutputStream,
  IOException,
  ObjectInputStream,
  ObjectOutputStream,
  ObjectStreamConstants
}
import java.nio.ByteBuffer
import java.nio.file.{Files, Paths}

import org.apache.mxnet.{MXKVStoreCachedStates, MXNetError, NDArray, Optimizer}
import org.apache.mxnet.internal.files.Draft

/** Optimizers' states as bytes. The streams hold only numbers and bytes, so reading one makes no object. */
private[mxnet] object StateFiles {

  /** The serialized state of each key; null for one that has none. */
  final case class Saved(states: Vector[(Int, Array[Byte])], progress: Optimizer.Progress)

  def save(file: String, states: MXKVStoreCachedStates): Unit = {
    val bytes = states.serializeState()
    Draft.replace(Paths.get(file))(_.write(_.write(bytes)))
  }

  def load(file: String, states: MXKVStoreCachedStates): Unit = restore(file, bytesOf(file), states)

  def bytesOf(file: String): Array[Byte] =
    try Files.readAllBytes(Paths.get(file))
    catch { case failure: IOException => throw new MXNetError(s"$file cannot be read: $failure") }

  def restore(file: String, bytes: Array[Byte], states: MXKVStoreCachedStates): Unit =
    try states.deserializeState(bytes)
    catch {
      case failure: MXNetError => throw new MXNetError(s"$file: ${failure.getMessage}")
      case unfit: IllegalArgumentException =>
        throw new IllegalArgumentException(s"$file: ${unfit.getMessage}", unfit)
    }

  def write(saved: Saved): Array[Byte] = writing { out =>
    def pairs(all: Iterable[(Int, Int)]): Unit = {
      out.writeInt(all.size)
      all.foreach { case (first, second) => Seq(first, second).foreach(out.writeInt) }
    }
    out.writeInt(saved.states.length)
    for ((key, state) <- saved.states) {
      out.writeInt(key)
      writeBlock(out, state)
    }
    pairs(saved.progress.updates)
    pairs(saved.progress.clock.toList)
  }

  def read(bytes: Array[Byte]): Saved = reading(bytes) { in =>
    def pairs(): Vector[(Int, Int)] = several(in, bytes)((in.readInt(), in.readInt()))
    val states = several(in, bytes)((in.readInt(), readBlock(in, bytes)))
    // MXNet's files end after the states.
    val progress =
      if (in.available == 0) Optimizer.Progress(Map.empty, None)
      else Optimizer.Progress(pairs().toMap, pairs().headOption)
    Saved(states, progress)
  }

  /** A state of several arrays. */
  def pack(arrays: Seq[NDArray]): Array[Byte] = writing { out =>
    out.writeInt(arrays.length)
    arrays.foreach(array => writeBlock(out, array.serialize()))
  }

  /** Reads what `pack` or one array's `serialize` wrote. */
  def unpack(bytes: Array[Byte]): Vector[NDArray] =
    if (bytes.length < 2 || ByteBuffer.wrap(bytes).getShort != ObjectStreamConstants.STREAM_MAGIC)
      Vector(NDArray.deserialize(bytes))
    else
      reading(bytes)(in => several(in, bytes)(readBlock(in, bytes)))
        .filter(_ != null)
        .map(NDArray.deserialize)

  private def writing(content: ObjectOutputStream => Unit): Array[Byte] = {
    val bytes = new ByteArrayOutputStream
    val out = new ObjectOutputStream(bytes)
    content(out)
    out.close()
    bytes.toByteArray
  }

  private def reading[A](bytes: Array[Byte])(content: ObjectInputStream => A): A =
    try content(new ObjectInputStream(new ByteArrayInputStream(bytes)))
    catch {
      case failure: IOException =>
        throw new MXNetError(s"the optimizer's state is truncated or damaged ($failure)")
    }

  private def writeBlock(out: ObjectOutputStream, block: Array[Byte]): Unit = {
    out.writeInt(if (block == null) 0 else block.length)
    if (block != null) out.write(block)
  }

  private def readBlock(in: ObjectInputStream, whole: Array[Byte]): Array[Byte] = {
    val block = new Array[Byte](readCount(in, whole))
    in.readFully(block)
    if (block.isEmpty) null else block
  }

  private def several[A](in: ObjectInputStream, whole: Array[Byte])(item: => A): Vector[A] =
    Vector.fill(readCount(in, whole))(item)

  private def readCount(in: ObjectInputStream, whole: Array[Byte]): Int = {
    val count = in.readInt()
    if (count < 0 || count > whole.length) throw new IOException(s"it states a length of $count")
    count
  }
}
