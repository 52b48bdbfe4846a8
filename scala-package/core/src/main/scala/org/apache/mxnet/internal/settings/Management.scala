package org.apache.mxnet.internal.settings

import java.lang.management.ManagementFactory
import javax.management.ObjectName

import com.sun.management.OperatingSystemMXBean

/** All that remx asks of the module `jdk.management`, which a runtime made by `jlink` may lack. */
private[mxnet] final class Management private () {

  /** The container's limit, where there is one. */
  def physicalMemory: Long =
    ManagementFactory.getOperatingSystemMXBean.asInstanceOf[OperatingSystemMXBean].getTotalPhysicalMemorySize

  /** Works even under `-XX:+DisableExplicitGC`. */
  def collectGarbage(): Unit = {
    val commands = new ObjectName("com.sun.management:type=DiagnosticCommand")
    ManagementFactory.getPlatformMBeanServer.invoke(commands, "gcRun", null, null)
  }
}

private[mxnet] object Management {
  def ifPresent: Option[Management] =
    if (ModuleLayer.boot.findModule("jdk.management").isPresent) Some(new Management) else None
}
