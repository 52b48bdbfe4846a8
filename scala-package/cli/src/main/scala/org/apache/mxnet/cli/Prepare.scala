package org.apache.mxnet.cli

import java.nio.file.Path
import java.util.concurrent.Callable

import org.apache.mxnet.infer.Detr
import org.apache.mxnet.internal.jni.NativeLibrary
import picocli.CommandLine.{Command, ExitCode, Parameters}

@Command(
  name = "prepare",
  description = Array("Save the default model and the native library, for offline or read-only hosts.")
)
private[cli] final class Prepare(streams: Streams) extends Callable[Int] {
  @Parameters(paramLabel = "DIR", description = Array("The folder to fill."))
  var folder: Path = _

  def call(): Int = {
    OutputFolder.create(folder)
    val library = NativeLibrary.copyTo(folder)
    Detr.download(folder)
    streams.out.println(s"Prepared $folder. With it, this needs no network and writes nothing:")
    streams.out.println(s"  java -Dremx.native.path=$library -jar remx-cli.jar detect --model $folder PHOTO")
    ExitCode.OK
  }
}
