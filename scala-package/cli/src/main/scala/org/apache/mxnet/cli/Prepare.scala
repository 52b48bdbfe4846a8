package org.apache.mxnet.cli

import java.nio.file.Path
import java.util.concurrent.Callable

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
    streams.out.println(
      s"Prepared ${FileNames.text(folder)}. With it, this needs no network and writes nothing:"
    )
    streams.out.println(
      s"  java -Dremx.native.path=${quoted(library)} -jar remx-cli.jar detect --model ${quoted(folder)} PHOTO"
    )
    ExitCode.OK
  }

  /** As one word for a POSIX shell. */
  private def quoted(path: Path): String = {
    val text = FileNames.text(path)
    if (text.matches("[\\w./:@+-]+")) text else "'" + text.replace("'", "'\\''") + "'"
  }
}
