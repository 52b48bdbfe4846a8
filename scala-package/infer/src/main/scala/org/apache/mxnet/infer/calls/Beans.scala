package org.apache.mxnet.infer.calls

import java.lang.management.ManagementFactory
import java.util.concurrent.atomic.AtomicLong
import javax.management.{InstanceAlreadyExistsException, ObjectName, StandardMBean}

import scala.annotation.tailrec
import scala.util.{Failure, Success, Try}

import org.slf4j.LoggerFactory

import org.apache.mxnet.infer.ModelMXBean

/** Shows models through JMX. Only this file needs the module `java.management`. */
private[calls] object Beans {
  private val lastId = new AtomicLong

  /** Gives what takes the bean away again. A model works even where JMX is forbidden. */
  @tailrec def register(metrics: ModelMXBean, kind: String): () => Unit = {
    val model = ObjectName.quote(metrics.getModel)
    val name = new ObjectName(s"org.apache.mxnet:type=$kind,name=$model,id=${lastId.incrementAndGet()}")
    def server = ManagementFactory.getPlatformMBeanServer
    Try(server.registerMBean(new StandardMBean(metrics, classOf[ModelMXBean], true), name)) match {
      case Success(_) => () => Try(server.unregisterMBean(name)): Unit
      // Each class loader counts for itself.
      case Failure(_: InstanceAlreadyExistsException) => register(metrics, kind)
      case Failure(failure) =>
        LoggerFactory.getLogger(classOf[ModelMXBean]).warn(s"Cannot show $name through JMX", failure)
        () => ()
    }
  }
}
