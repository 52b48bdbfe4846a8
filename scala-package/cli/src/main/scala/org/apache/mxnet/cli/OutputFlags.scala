package org.apache.mxnet.cli

import java.io.PrintStream
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.{Files, Path}
import java.nio.file.LinkOption.NOFOLLOW_LINKS

import com.google.gson.JsonObject
import org.apache.mxnet.internal.closingOnFailure
import picocli.CommandLine.{Option => Flag}

/** The flags that say in which format answers are written, and where. */
private[cli] final class OutputFlags {
  @Flag(names = Array("--json"), description = Array("The same as --format jsonl."))
  var json: Boolean = false

  @Flag(
    names = Array("--format"),
    paramLabel = "NAME",
    description = Array(
      "table, jsonl (a line of JSON for each photo) or csv; for detect also coco or yolo.",
      "Default: table, or with --output csv for a .csv file and else jsonl."
    )
  )
  var format: String = _

  @Flag(
    names = Array("--output"),
    paramLabel = "FILE",
    description = Array("Write there, and not to standard output. For yolo it is a folder.")
  )
  var output: Path = _

  @Flag(names = Array("--resume"), description = Array("Go on where the run that wrote --output stopped."))
  var resume: Boolean = false

  @Flag(names = Array("--overwrite"), description = Array("Replace files that exist, but never an input."))
  var overwrite: Boolean = false

  /** The format's name, once the flags are known to agree. */
  def formatAmong(names: Seq[String]): String = {
    require(!json || format == null || format == "jsonl", s"--json contradicts --format $format")
    require(!resume || output != null, "--resume needs --output")
    val name = Option(format).getOrElse {
      if (json) "jsonl"
      else if (output == null) "table"
      else if (!Files.isDirectory(output) && PhotoFinder.extensionOf(output) == "csv") "csv"
      else "jsonl"
    }
    require(names.contains(name), s"--format takes one of ${names.mkString(", ")}, not '$name'")
    require(name != "yolo" || output != null, "--format yolo needs --output, the folder for its files")
    name
  }

  def openText(text: TextFormat, settings: => JsonObject, inputs: Seq[Path], out: PrintStream): Output =
    if (output == null || output.toString == "-") {
      require(!resume, "--resume needs a file as --output")
      new StreamOutput(text.writer(out.print(_: String)), () => ())
    } else if (Files.exists(output) && !Files.isRegularFile(output)) {
      require(!Files.isDirectory(output), s"--output ${FileNames.text(output)} is a folder")
      require(!resume, "--resume needs a file as --output")
      closingOnFailure(Files.newOutputStream(output)) { pipe =>
        new StreamOutput(text.writer(part => pipe.write(part.getBytes(UTF_8))), () => pipe.close())
      }
    } else {
      OutputFolder.requireNoInput("--output", Seq(output), inputs)
      val taken = Some(output).filter(file => Files.exists(file) && Files.size(file) > 0)
      RecordedOutput.file(output, text, settings, resumes(taken))
    }

  def openFolder(yolo: YoloFolder, settings: JsonObject, inputs: Seq[Path]): Output = {
    OutputFolder.requireNoInput("--output", yolo.targets, inputs)
    RecordedOutput.folder(yolo, settings, resumes(yolo.targets.find(Files.exists(_, NOFOLLOW_LINKS))))
  }

  private def resumes(taken: Option[Path]): Boolean = {
    for (file <- taken)
      require(
        resume || overwrite,
        s"${FileNames.text(file)} exists; --resume goes on, and --overwrite replaces it"
      )
    resume && taken.isDefined
  }
}
