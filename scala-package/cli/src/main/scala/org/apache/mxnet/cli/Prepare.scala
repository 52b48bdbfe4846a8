package org.apache.mxnet.cli

import java.nio.file.Path
import java.util.concurrent.Callable

import scala.util.Properties

import org.apache.mxnet.infer.Detr
import org.apache.mxnet.infer.hub.Hub
import org.apache.mxnet.internal.jni.NativeLibrary
import picocli.CommandLine.{Command, ExitCode, Parameters, Option => Flag}

@Command(
  name = "prepare",
  description = Array("Save the default model and the native library, for offline or read-only hosts.")
)
private[cli] final class Prepare(streams: Streams) extends Callable[Int] {
  @Parameters(paramLabel = "DIR", description = Array("The folder to fill."))
  var folder: Path = _

  @Flag(
    names = Array("--overwrite"),
    description = Array("Replace a config.json or model.safetensors that is not the default model's.")
  )
  var overwrite: Boolean = false

  def call(): Int = {
    OutputFolder.create(folder)
    Detr.Published.saveTo(folder, new Hub, overwrite)
    val library = NativeLibrary.copyTo(folder)
    val shell = if (Properties.isWin) Shell.PowerShell else Shell.Posix
    val java = Seq("java", s"-Dremx.native.path=${FileNames.text(library)}", "-jar", "remx-cli.jar")
    streams.out.println(
      s"Prepared ${FileNames.text(folder)}. With it, this ${shell.name} command needs no network and writes nothing:"
    )
    streams.out.println("  " + shell.line(java ++ Seq("detect", "--model", FileNames.text(folder), "PHOTO")))
    ExitCode.OK
  }
}
