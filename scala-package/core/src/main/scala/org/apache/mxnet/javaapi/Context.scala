package org.apache.mxnet.javaapi

import scala.language.implicitConversions

import org.apache.mxnet
import org.apache.mxnet.Compat.Converters._

/** A device, for Java. It wraps the Scala `context`. */
class Context private[mxnet] (val context: mxnet.Context) {

  /** @param deviceTypeName `cpu`, `gpu` or `cpu_pinned` */
  def this(deviceTypeName: String, deviceId: Int = 0) = this(new mxnet.Context(deviceTypeName, deviceId))

  val deviceTypeid: Int = context.deviceTypeid

  /** Runs `body` with this as the calling thread's default context. */
  def withScope[T](body: => T): T = context.withScope(body)

  def deviceType: String = context.deviceType

  override def toString: String = context.toString

  override def equals(other: Any): Boolean = other match {
    case that: Context => context == that.context
    case _ => context == other
  }

  override def hashCode: Int = context.hashCode
}

object Context {
  implicit def fromContext(context: mxnet.Context): Context =
    if (context == null) null else new Context(context)

  implicit def toContext(jContext: Context): mxnet.Context = if (jContext == null) null else jContext.context

  val cpu: Context = new Context(mxnet.Context.cpu())

  val gpu: Context = new Context(mxnet.Context.gpu())

  val devtype2str: java.util.Map[Int, String] = mxnet.Context.devtype2str.asJava

  val devstr2type: java.util.Map[String, Int] = mxnet.Context.devstr2type.asJava

  /** How many NVIDIA GPUs this process sees: 0 if there is no driver. */
  def numGpus: Int = mxnet.Context.numGpus

  def defaultCtx: Context = new Context(mxnet.Context.defaultCtx)
}
