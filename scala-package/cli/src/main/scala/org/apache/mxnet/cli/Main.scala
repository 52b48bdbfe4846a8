package org.apache.mxnet.cli

import java.io.{FileDescriptor, FileOutputStream, IOException, InputStream, PrintStream, PrintWriter}
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.Path

import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.loading.FileFailure
import org.apache.mxnet.internal.jni.{EngineNatives, GpuNatives, Native}
import picocli.CommandLine
import picocli.CommandLine.{Command, ExitCode, IVersionProvider, ScopeType}

/** Results go to `out`, and everything else to `err`. */
private[cli] final case class Streams(out: PrintStream, err: PrintStream, in: InputStream = System.in)

@Command(
  name = "remx",
  description = Array("Runs ONNX files, models of the Hugging Face hub and MXNet checkpoints."),
  synopsisSubcommandLabel = "COMMAND",
  exitCodeListHeading = "%nExit status:%n",
  exitCodeList = Array("0:success", "1:a photo, the model or the output failed", "2:a wrong call")
)
private[cli] final class RootCommand {
  @CommandLine.Option(
    names = Array("-h", "--help"),
    usageHelp = true,
    scope = ScopeType.INHERIT,
    description = Array("Show this help.")
  )
  var help: Boolean = false

  @CommandLine.Option(
    names = Array("-V", "--version"),
    versionHelp = true,
    description = Array("Show the version, the engine's build, its instruction set and the GPUs.")
  )
  var version: Boolean = false
}

private[cli] object Version extends IVersionProvider {
  def getVersion: Array[String] = {
    def ofEngine(fact: => String): String =
      try fact
      catch { case failure: MXNetError => s"unknown (${failure.getMessage})" }
    def gpus: String = {
      val names = Native.call(GpuNatives.names())
      if (names.isEmpty) "none" else names.indices.map(at => s"gpu($at) ${names(at)}").mkString(", ")
    }
    Array(
      s"remx ${Option(getClass.getPackage.getImplementationVersion).getOrElse("(not packaged)")}",
      s"engine: ${ofEngine(Native.call(EngineNatives.buildId()))}",
      s"platform: ${sys.props("os.name")} on ${sys.props("os.arch")}, Java ${sys.props("java.version")}",
      s"instruction set: ${ofEngine(Native.call(EngineNatives.instructionSet()))}",
      s"GPUs: ${ofEngine(gpus)}"
    )
  }
}

/** The entry point of `remx-cli.jar`. */
object Main {
  def main(args: Array[String]): Unit = {
    sys.props("java.awt.headless") = "true"
    // Without this, the JVM withholds the password in HTTPS_PROXY from the proxy.
    sys.props.getOrElseUpdate("jdk.http.auth.tunneling.disabledSchemes", "")
    def stream(descriptor: FileDescriptor) = new PrintStream(new FileOutputStream(descriptor), true, UTF_8)
    val streams = Streams(stream(FileDescriptor.out), stream(FileDescriptor.err))
    if (!FileNames.canSpellWorkingFolder) {
      streams.err.println("error: this locale cannot spell the working folder; run with LC_ALL=C.UTF-8")
      sys.exit(ExitCode.USAGE)
    }
    sys.exit(run(FileNames.restored(args.toSeq), streams))
  }

  private[cli] def run(args: Seq[String], streams: Streams): Int = {
    val commands = Seq(
      new Detect(streams),
      new Classify(streams),
      new Embed(streams),
      new Eval(streams),
      new Inspect(streams),
      new Bench(streams),
      new Prepare(streams)
    )
    val root = new CommandLine(new RootCommand)
    root.getCommandSpec.versionProvider(Version)
    val status = commands
      .foldLeft(root)(_.addSubcommand(_))
      .setExpandAtFiles(false) // A photo's name may start with @.
      .registerConverter[Path](classOf[Path], FileNames.path(_))
      .setUsageHelpWidth(100)
      .setOut(new PrintWriter(streams.out, true, UTF_8))
      .setErr(new PrintWriter(streams.err, true, UTF_8))
      .setExecutionExceptionHandler((failure, _, _) => report(failure, streams.err))
      .execute(args: _*)
    // A PrintStream keeps its failures to itself.
    if (!streams.out.checkError) status
    else {
      streams.err.println("error: cannot write to standard output, so the results are incomplete")
      ExitCode.SOFTWARE
    }
  }

  private def report(failure: Exception, err: PrintStream): Int = {
    val (status, message) = failure match {
      case _: IllegalArgumentException =>
        (ExitCode.USAGE, failure.getMessage.stripPrefix("requirement failed: "))
      case _: MXNetError => (ExitCode.SOFTWARE, failure.getMessage)
      case io: IOException => (ExitCode.SOFTWARE, FileFailure.withFile(io))
      case _ => throw failure
    }
    err.println(s"error: $message")
    status
  }
}
