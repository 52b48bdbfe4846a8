package org.apache.mxnet

import java.nio.{ByteBuffer, ByteOrder, ReadOnlyBufferException}

import scala.language.implicitConversions
import scala.reflect.ClassTag

import org.apache.mxnet.internal.arrays.{
  ArrayInfo,
  NDArrayFactories,
  NDArrayFiles,
  NDArrayMath,
  NDArrayPrinter,
  NDArraySigns
}
import org.apache.mxnet.internal.jni.{
  ArrayNatives,
  EngineNatives,
  FileNatives,
  GpuNatives,
  Native,
  OperatorNatives,
  TransferNatives
}
import org.apache.mxnet.internal.memory.{Ledger, Lineage, NativeResourceRef, ThreadState}
import MX_PRIMITIVES.MX_PRIMITIVE_TYPE

/**
 * An n-dimensional array in native memory, row-major.
 *
 * It belongs to the innermost [[ResourceScope]] of the thread that made it. Outside any scope, call `dispose`;
 * a forgotten array is freed some time after it has become unreachable. Using a freed array throws
 * `IllegalStateException`.
 *
 * Calls are synchronous on the CPU. On a GPU they are queued in order, and reading waits for them. Threads may
 * share an array. Java serialization copies its values, and the copy belongs to no scope.
 */
@SerialVersionUID(1L)
class NDArray private[mxnet] (newHandle: Long, @transient private val description: ArrayInfo)
    extends NativeResource
    with NDArraySigns
    with java.io.Serializable {

  @transient private[mxnet] val ref: NativeResourceRef =
    Ledger.register(this, newHandle, "NDArray", detail = description)
  @transient private[mxnet] var lineage: Lineage = Lineage.Empty

  /** Always true: every array can be written to. */
  val writable: Boolean = true

  /** The extents of the axes. */
  def shape: Shape = info.shape

  /** The number of elements. */
  def size: Int = shape.product

  /** The type of the elements. */
  def dtype: DType.DType = info.dtype

  /** The device. */
  def context: Context = info.context

  /** How the elements are stored. */
  def sparseFormat: SparseFormat.SparseFormat = info.format

  /** Whether this is a [[SparseNDArray]]. */
  def isSparse: Boolean = sparseFormat != SparseFormat.DEFAULT

  /** The size of the elements in bytes, when stored densely. */
  override def bytesAllocated: Long = shape.toLongs.product * DType.sizeOf(dtype)

  /** Waits for the work that is queued on this array's GPU, and throws if it failed. On the CPU none ever is. */
  def waitToRead(): Unit = if (context.gpuIndex >= 0) Native.call(GpuNatives.finish(context.gpuIndex))

  /** A view of rows `start` up to, but without, `stop`. Views share memory, and outlive their parent. */
  def slice(start: Int, stop: Int): NDArray = rows(start, stop, Shape(stop - start) ++ shape.drop(1))

  /** A view of rows `range._1` up to, but without, `range._2`. */
  def slice(range: (Int, Int)): NDArray = slice(range._1, range._2)

  /** A view of row `i` that keeps the first axis. */
  def slice(i: Int): NDArray = slice(i, i + 1)

  /** A view of a row without the first axis; a vector gives the shape `(1)`. Row -1 is the last. */
  def at(idx: Int): NDArray = {
    val row = rowIndex(idx)
    rows(row, row + 1, if (shape.length == 1 && !NumpyScope.isNumpyShape) Shape(1) else shape.drop(1))
  }

  /** A view under another shape, of as many elements or fewer. An extent of 0 is kept, and -1 is inferred. */
  def reshape(dims: Array[Int]): NDArray = reshape(dims.map(_.toLong))

  /** A view under another shape. See the other forms. */
  def reshape(dims: Shape): NDArray = reshape(dims.toLongs)

  /**
   * A view under another shape, with all the codes of the `Reshape` operator.
   *
   * @param reverse whether the codes are matched from the last axis
   */
  def reshape(dims: Array[Long], reverse: Option[Boolean] = None): NDArray =
    view(ArrayNatives.reshape(handle, dims, reverse.contains(true), NumpyScope.isNumpyShape))

  /** A copy with the axes reversed. */
  def T: NDArray = NDArray.invokeInto("transpose", Seq(this), Map.empty, Nil).head

  /** A copy with elements of another type. */
  def asType(dtype: DType.DType): NDArray = convert(dtype, sparseFormat, context)

  /** A copy. */
  def copy(): NDArray = copyTo(context)

  /** A copy on the given device. */
  def copyTo(ctx: Context): NDArray = convert(dtype, sparseFormat, ctx)

  /** Overwrites an array of the same shape, converting to its dtype and format, and returns it. */
  def copyTo(other: NDArray): NDArray = {
    Native.call(ArrayNatives.copy(handle, other.handle))
    other
  }

  /** This array if it lies on the given device, otherwise a copy there. */
  def asInContext(context: Context): NDArray = if (this.context == context) this else copyTo(context)

  /** A compressed copy, by default `row_sparse`. With no format given, a sparse array returns itself. */
  def toSparse(sfOption: Option[SparseFormat.SparseFormat] = None): SparseNDArray = {
    val format = sfOption.getOrElse(SparseFormat.ROW_SPARSE)
    require(format != SparseFormat.DEFAULT, s"'$format' is not a sparse format")
    (if (isSparse && sfOption.isEmpty) this else convert(dtype, format, context)).asInstanceOf[SparseNDArray]
  }

  /** Sets every element to a scalar, and returns this array. */
  def set(value: MX_PRIMITIVE_TYPE): NDArray = write(
    TransferNatives.fill(handle, MX_PRIMITIVES.valueOf(value))
  )

  /** Copies an array of the same shape into this one, and returns this one. */
  def set(other: NDArray): NDArray = other.copyTo(this)

  /** Copies one value for each element, converted to this array's dtype, and returns this array. */
  def set(other: Array[Float]): NDArray = {
    NDArray.requireCount(other.length, shape)
    write(TransferNatives.writeFloats(handle, other))
  }

  /** Copies one value for each element, converted to this array's dtype, and returns this array. */
  def set(other: Array[Double]): NDArray = {
    NDArray.requireCount(other.length, shape)
    write(TransferNatives.writeDoubles(handle, other))
  }

  /**
   * Copies the buffer's remaining bytes, and returns this array. They must be exactly its elements in its own
   * dtype, little-endian whatever the buffer's order. The buffer's position moves past them.
   */
  def set(source: ByteBuffer): NDArray = {
    require(source.remaining == bytesAllocated, s"$info takes $bytesAllocated bytes, not ${source.remaining}")
    if (source.hasArray)
      write(TransferNatives.writeRaw(handle, source.array, source.arrayOffset + source.position()))
    else if (!source.isDirect) set(ByteBuffer.allocate(source.remaining).put(source.duplicate).flip())
    else if (source.hasRemaining) write(TransferNatives.writeDirect(handle, source, source.position()))
    source.position(source.limit())
    this
  }

  /** Writes the elements, little-endian in their own dtype, at the buffer's position, which moves past them. */
  def copyTo(target: ByteBuffer): ByteBuffer = {
    val (length, start) = (bytesAllocated, target.position())
    if (target.isReadOnly) throw new ReadOnlyBufferException
    require(
      target.remaining >= length,
      s"$info takes $length bytes, but ${target.remaining} remain in the buffer"
    )
    if (target.hasArray)
      Native.call(TransferNatives.readRaw(handle, target.array, target.arrayOffset + start))
    else if (length > 0) Native.call(TransferNatives.readDirect(handle, target, start))
    target.position(start + length.toInt)
  }

  /** The elements in their own dtype, in a new little-endian heap buffer that is ready to be read. */
  def toByteBuffer: ByteBuffer = {
    require(bytesAllocated.isValidInt, s"$info is too large for a buffer")
    copyTo(ByteBuffer.allocate(bytesAllocated.toInt).order(ByteOrder.LITTLE_ENDIAN)).flip()
  }

  /** A copy of the elements as floats, row-major. */
  def toArray: Array[Float] = read[Float](TransferNatives.readFloats(_, 0, _))

  /** A copy of the elements as doubles, row-major. */
  def toFloat64Array: Array[Double] = read[Double](TransferNatives.readDoubles(_, 0, _))

  /** A copy of the elements that can be read as raw bytes, or as any JVM type. */
  def internal: NDArrayInternal = new NDArrayInternal(toByteBuffer.array, dtype)

  /** The element of an array of shape `(1)` or `()`. */
  def toScalar: Float = scalar.toArray(0)

  /** The element of an array of shape `(1)` or `()`, as a double. */
  def toFloat64Scalar: Double = scalar.toFloat64Array(0)

  /** This array as one record of MXNet's params format. `NDArray.deserialize` reads it. */
  def serialize(): Array[Byte] = Native.call(FileNatives.serialize(handle, NumpyScope.isNumpyShape))

  /**
   * Frees every array that operators computed this one from, the caller's own inputs included, and returns this
   * array. A [[ResourceScope]] is usually the better tool.
   */
  def disposeDeps(): NDArray = disposeDepsExcept()

  /** Like `disposeDeps`, but spares the given arrays and those that they were computed from. */
  def disposeDepsExcept(arrs: NDArray*): NDArray = {
    requireAlive()
    val spared = arrs.filter(_ != null).flatMap(array => array.lineage.records + array.record).toSet
    lineage.records.filterNot(spared).foreach(Ledger.dispose)
    this
  }

  /**
   * Whether the other is an array of the same shape and `toArray`. Two arrays of integers must agree in every digit.
   * An array that holds NaN equals none.
   */
  override def equals(o: Any): Boolean = o match {
    case other: NDArray =>
      shape == other.shape && {
        val (ours, theirs) = (toArray, other.toArray)
        ours.indices.forall(index => ours(index) == theirs(index))
      } && (DType.isFloat(dtype) || DType.isFloat(other.dtype) || toLongs.sameElements(other.toLongs))
    case _ => false
  }

  /** Agrees with `equals`, so it reads every element, and changes when they do. */
  override def hashCode: Int = {
    val values = toArray
    // Adding zero turns -0.0 into 0.0, which it equals.
    values.indices.foreach(index => values(index) += 0f)
    31 * shape.hashCode + java.util.Arrays.hashCode(values)
  }

  /** The values, shortened if there are many, then shape, device and dtype. It works on a freed array too. */
  override def toString: String =
    try s"$printedValues\n<NDArray $info>"
    catch {
      case _: IllegalStateException if ref == null => "<NDArray, empty copy>"
      case _: IllegalStateException => s"<NDArray $description, disposed>"
    }

  private[mxnet] def printedValues: String = NDArrayPrinter.values(this)

  private[mxnet] override def operand: NDArray = this

  private[mxnet] def info: ArrayInfo = {
    requireAlive()
    description
  }

  private[mxnet] def read[T: ClassTag](copy: (Long, Array[T]) => Unit): Array[T] = {
    val values = new Array[T](size)
    Native.call(copy(handle, values))
    values
  }

  private[mxnet] def convert(dtype: DType.DType, format: SparseFormat.SparseFormat, ctx: Context): NDArray = {
    val device = Context.resolve(ctx)
    NDArray.wrap(Native.call(ArrayNatives.convert(handle, dtype.id, format.id, device.gpuIndex)), device)
  }

  /** The position of a row that may count from the end. */
  private[mxnet] def rowIndex(idx: Int): Int = {
    val count = if (shape.length == 0) 0 else shape.head
    if (idx < -count || idx >= count) throw new MXNetError(s"row $idx is outside the shape $shape")
    if (idx < 0) idx + count else idx
  }

  private def rows(start: Int, stop: Int, viewShape: Shape): NDArray = {
    if (start < 0 || stop < start)
      throw new MXNetError(s"rows $start until $stop are outside the shape $shape")
    view(ArrayNatives.rows(handle, start, stop, viewShape.toLongs))
  }

  private def view(make: => Long): NDArray = {
    val device = context
    val made = Native.call(make)
    new NDArray(made, NDArray.freeingOnFailure(made)(ArrayInfo.of(made, device)))
  }

  private def write(overwrite: => Unit): NDArray = {
    Native.call(overwrite)
    this
  }

  private def toLongs: Array[Long] = read[Long](TransferNatives.readLongs(_, 0, _))

  private def scalar: NDArray = {
    require(shape.length <= 1 && size == 1, s"an array of shape $shape is not a scalar")
    this
  }

  /** Java serialization writes the values instead of this object. */
  protected final def writeReplace(): AnyRef = new SerializedNDArray(serialize(), context)
}

/** Makes, loads and saves arrays, and has a function for each operator. */
object NDArray extends NDArrayBase with NDArrayFactories with NDArrayFiles with NDArrayMath {

  /** Lets an operator's result stand for its first output. */
  implicit def getFirstResult(ret: NDArrayFuncReturn): NDArray = ret.head

  /** Waits for the work that is queued on every GPU, and throws if it failed. On the CPU none ever is. */
  def waitall(): Unit = Native.call(GpuNatives.finishAll())

  /**
   * Runs any operator by its name.
   *
   * {{{
   * NDArray.invoke("sum", Seq(x), Map("axis" -> "(0,1)")).head
   * }}}
   *
   * @param attrs the attributes, spelled as in a symbol's JSON
   * @throws MXNetError for an unknown operator or attribute, a bad value or a wrong shape
   */
  def invoke(
      op: String,
      inputs: collection.Seq[NDArray],
      attrs: collection.Map[String, String]
  ): IndexedSeq[NDArray] =
    invokeInto(op, inputs, attrs, Nil).arr.toIndexedSeq

  /** Runs an operator into `out` or, if that is empty, into new arrays that depend on the inputs. */
  private[mxnet] def invokeInto(
      op: String,
      inputs: collection.Seq[NDArray],
      attrs: collection.Map[String, String],
      out: collection.Seq[NDArray]
  ): NDArrayFuncReturn = {
    require(inputs.forall(_ != null) && out.forall(_ != null), s"$op: an array is null")
    val named = attrs.get("ctx").filter(text => text != null && text.nonEmpty).map(Context.parse)
    val device = Context.resolve(named.orElse(inputs.headOption.map(_.context)).orNull)
    val attributes = attrs.iterator.flatMap { case (key, value) =>
      require(value != null, s"$op: the attribute $key is null")
      Iterator(key, value)
    }.toArray
    val handles = Native.call {
      val (sources, targets) = (NativeResource.handles(inputs), NativeResource.handles(out))
      OperatorNatives.invoke(op, attributes, sources, targets, NumpyScope.isNumpyShape, device.gpuIndex)
    }
    val results = wrapAll(handles, device)
    if (results.nonEmpty) {
      val lineage = inputs.foldLeft(Lineage.Empty)(_.including(_))
      results.foreach(_.lineage = lineage)
    }
    new NDArrayFuncReturn(if (out.isEmpty) results.toArray else out.toArray)
  }

  /** Takes charge of a new handle. It is freed if that fails. */
  private[mxnet] def wrap(handle: Long, ctx: Context = null): NDArray =
    adopt(handle, freeingOnFailure(handle)(ArrayInfo.of(handle, ctx)))

  /** Takes charge of the host array that `make` gives, and moves it to the device. */
  private[mxnet] def madeOn(ctx: Context)(make: => Long): NDArray = {
    val device = Context.resolve(ctx)
    val handle = Native.call {
      val onHost = make
      if (device.gpuIndex < 0) onHost
      else
        try GpuNatives.placed(onHost, device.gpuIndex)
        finally EngineNatives.free(onHost)
    }
    wrap(handle, device)
  }

  private[mxnet] def wrapAll(handles: Array[Long], ctx: Context = null): IndexedSeq[NDArray] = {
    val infos = freeingOnFailure(handles.toIndexedSeq: _*)(handles.map(ArrayInfo.of(_, ctx)))
    handles.indices.map(index => adopt(handles(index), infos(index)))
  }

  /** Uses an array that no scope or collector sees, and frees it. */
  private[mxnet] def withTemporary[T](make: => NDArray)(use: NDArray => T): T = {
    val temporary = ResourceScope.detached(make)
    try use(temporary)
    finally temporary.dispose()
  }

  private[mxnet] def requireCount(count: Int, shape: Shape): Unit =
    require(count == shape.product, s"the shape $shape takes ${shape.product} values, not $count")

  /** Takes charge of a new handle that is known to fit `info`. */
  private[mxnet] def adopt(handle: Long, info: ArrayInfo): NDArray = {
    val array =
      if (info.format eq SparseFormat.DEFAULT) new NDArray(handle, info) else new SparseNDArray(handle, info)
    ThreadState.current.collected.foreach(_.update(array.ref, array))
    array
  }

  private def freeingOnFailure[T](handles: Long*)(describe: => T): T =
    try describe
    catch {
      case failure: Throwable =>
        handles.foreach(EngineNatives.free)
        throw failure
    }
}

/** What Java serialization writes for an array. */
@SerialVersionUID(1L)
private[mxnet] final class SerializedNDArray(record: Array[Byte], context: Context) extends Serializable {

  /** Frameworks read objects lazily and cache them, so the scope that happens to be open must not own it. */
  protected def readResolve(): AnyRef =
    ResourceScope.detached(NDArray.madeOn(context)(FileNatives.deserialize(record)))
}
