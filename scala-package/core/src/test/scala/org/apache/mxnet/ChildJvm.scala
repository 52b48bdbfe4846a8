package org.apache.mxnet

import java.nio.file.{Files, Paths}
import java.util.concurrent.TimeUnit.MINUTES

/** Runs a program in a JVM of its own, for what depends on flags or on the state of a whole process. */
object ChildJvm {
  final case class Result(status: Int, output: String)

  /** Flags for a program that is over before the optimising compiler would pay. */
  val QuickStart: Seq[String] = Seq("-XX:TieredStopAtLevel=1")

  /** Runs the `main` of an object, and returns what it printed to both streams. It must succeed. */
  def run(main: AnyRef, jvmFlags: Seq[String] = Nil, args: Seq[String] = Nil): String = {
    val result = attempt(main, jvmFlags, args)
    assert(result.status == 0, s"the JVM ended with status ${result.status}:\n${result.output}")
    result.output
  }

  def attempt(main: AnyRef, jvmFlags: Seq[String] = Nil, args: Seq[String] = Nil): Result = {
    val java = Paths.get(sys.props("java.home"), "bin", "java").toString
    val inherited =
      Seq("remx.checkout", "java.awt.headless").flatMap(key => sys.props.get(key).map(v => s"-D$key=$v"))
    val nativeAccess = if (Runtime.version.feature >= 24) Seq("--enable-native-access=ALL-UNNAMED") else Nil
    val command = Seq(java, "-cp", sys.props("java.class.path")) ++ nativeAccess ++ inherited ++ jvmFlags ++
      (main.getClass.getName.stripSuffix("$") +: args)
    val log = Files.createTempFile("remx-child", ".log")
    val process = new ProcessBuilder(command: _*).redirectErrorStream(true).redirectOutput(log.toFile).start()
    try {
      assert(process.waitFor(15, MINUTES), s"the JVM did not end:\n${Files.readString(log)}")
      Result(process.exitValue, Files.readString(log).replace(System.lineSeparator, "\n"))
    } finally {
      process.destroyForcibly()
      // Windows may hold it a moment longer.
      if (!log.toFile.delete()) log.toFile.deleteOnExit()
    }
  }

  /** This process's resident size in megabytes, on Linux. */
  def residentMegabytes: Long = statusMegabytes("VmRSS")

  def peakResidentMegabytes: Long = statusMegabytes("VmHWM")

  private def statusMegabytes(key: String): Long = {
    val line = Files.readString(Paths.get("/proc/self/status")).linesIterator.find(_.startsWith(key)).get
    line.filter(_.isDigit).toLong / 1024
  }
}
