package org.apache.mxnet

import scala.language.implicitConversions

import org.apache.mxnet.internal.jni.{GpuNatives, Native}
import org.apache.mxnet.internal.settings.ThreadSetting

/**
 * The device that an array lies on. Every CPU id names the same memory and the same threads.
 *
 * @param deviceTypeName `cpu`, `gpu` or `cpu_pinned`
 * @param deviceId the device's number
 * @throws NoSuchElementException for another type name
 */
@SerialVersionUID(1L)
class Context(deviceTypeName: String, val deviceId: Int = 0) extends Serializable {

  /** The number of the device type: see [[Context.devstr2type]]. */
  val deviceTypeid: Int = Context.devstr2type(deviceTypeName)

  /** A context equal to the given one. */
  def this(context: Context) = this(context.deviceType, context.deviceId)

  /** Makes this the calling thread's default context while `body` runs. Calls nest. */
  def withScope[T](body: => T): T = Context.default.withValue(this)(body)

  /** `cpu`, `gpu` or `cpu_pinned`. */
  def deviceType: String = Context.devtype2str(deviceTypeid)

  /** The GPU's number, or -1 for the host. */
  private[mxnet] def gpuIndex: Int = if (deviceTypeid == Context.GpuType) deviceId else -1

  /** For example `cpu(0)`. */
  override def toString: String = s"$deviceType($deviceId)"

  /** Contexts are equal if their types and ids are. */
  override def equals(other: Any): Boolean = other match {
    case that: Context => deviceTypeid == that.deviceTypeid && deviceId == that.deviceId
    case _ => false
  }

  /** Agrees with `equals`. */
  override def hashCode: Int = 31 * deviceId + deviceTypeid
}

/** Makes contexts, and knows each thread's default. */
object Context {

  /** The names of the device types, by number. */
  val devtype2str: Map[Int, String] = Map(1 -> "cpu", 2 -> "gpu", 3 -> "cpu_pinned")

  /** The numbers of the device types, by name. */
  val devstr2type: Map[String, Int] = devtype2str.map(_.swap)

  private val default = new ThreadSetting(cpu())
  private final val GpuType = 2
  private val Printed = """\s*(cpu|gpu|cpu_pinned)\s*(?:\(\s*(\d{1,9})\s*\))?\s*""".r

  /** What a null context means on this thread: `cpu(0)`, unless `withScope` says otherwise. */
  def defaultCtx: Context = default.value

  /** The processor. */
  def cpu(deviceId: Int = 0): Context = new Context("cpu", deviceId)

  /** An NVIDIA GPU. If it, the driver or a library is missing, the first allocation throws [[MXNetError]]. */
  def gpu(deviceId: Int = 0): Context = new Context("gpu", deviceId)

  /** How many NVIDIA GPUs this process sees: 0 if there is no driver. */
  def numGpus: Int = Native.call(GpuNatives.count())

  /** Lets one context stand where several may be given. */
  implicit def ctx2Array(ctx: Context): Array[Context] = Array(ctx)

  /** The context to allocate on, for one that a caller gave. */
  private[mxnet] def resolve(ctx: Context): Context = {
    val context = if (ctx == null) defaultCtx else ctx
    if (context.deviceTypeid == GpuType && context.deviceId < 0)
      throw new MXNetError(s"cannot use $context: GPUs are numbered from 0")
    context
  }

  private[mxnet] def parse(text: String): Context = text match {
    case Printed(kind, id) => new Context(kind, Option(id).fold(0)(_.toInt))
    case _ => throw new MXNetError(s"'$text' is not a context such as cpu(0)")
  }
}
