package org.apache.mxnet.internal.settings

import java.nio.file.{Files, Path, Paths}

import org.apache.mxnet.Compat.Converters._

/** What Linux itself says about the memory that this process may use. */
private[mxnet] object LinuxMemory {
  private val Total = """MemTotal:\s*(\d+) kB""".r
  private val GroupV2 = """0::(.*)""".r
  private val GroupV1 = """\d+:(?:[^:]*,)?memory(?:,[^:]*)?:(.*)""".r

  /** The least of the machine's memory and the limits of the process's control group and those above it. */
  def limit(root: Path = Paths.get("/")): Option[Long] = {
    def lines(file: String): Seq[String] = {
      val path = root.resolve(file)
      if (Files.isReadable(path)) Files.readAllLines(path).asScala.toVector else Nil
    }
    def within(mount: String, group: String, file: String): Seq[String] =
      group
        .split('/')
        .toSeq
        .filter(_.nonEmpty)
        .scanLeft(mount)(_ + "/" + _)
        .flatMap(at => lines(s"$at/$file"))
    val limits = lines("proc/self/cgroup").flatMap {
      case GroupV2(group) => within("sys/fs/cgroup", group, "memory.max")
      case GroupV1(group) => within("sys/fs/cgroup/memory", group, "memory.limit_in_bytes")
      case _ => Nil
    }
    lines("proc/meminfo").collectFirst { case Total(kilobytes) =>
      (BigInt(kilobytes) * 1024 +: limits.filter(_ != "max").map(BigInt(_))).min.toLong
    }
  }
}
