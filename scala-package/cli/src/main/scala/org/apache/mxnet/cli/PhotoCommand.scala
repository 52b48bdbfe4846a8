package org.apache.mxnet.cli

import java.nio.file.Path
import java.util.concurrent.Callable

import com.google.gson.JsonObject
import org.apache.mxnet.infer.{ModelOptions, ModelSource}
import org.apache.mxnet.internal.closing
import picocli.CommandLine.{ExitCode, Mixin, Parameters, Option => Flag}

/**
 * What an output is opened for.
 *
 * @param settings all that decides the answers, which a resumed run must share
 * @param inputs the files that must not be replaced
 */
private[cli] final class Job(
    val tree: PhotoTree,
    val classes: ModelClasses,
    val settings: () => JsonObject,
    val inputs: Seq[Path]
)

/** A command that finds photos, and writes a model's answer to each of them, in order. */
private[cli] abstract class PhotoCommand(streams: Streams, csv: CsvFormat) extends Callable[Int] {
  @Parameters(
    arity = "1..*",
    paramLabel = "PHOTO_OR_FOLDER",
    description = Array(
      "JPEG, PNG, GIF, BMP, WebP or TIFF files, or folders to search for them.",
      "A - stands for the paths on standard input, one a line."
    )
  )
  var places: Array[Path] = _

  @Flag(names = Array("--model"), paramLabel = "MODEL", description = Array(Arguments.ModelHelp))
  var model: String = _

  @Mixin var outputFlags: OutputFlags = new OutputFlags

  @Mixin var photoFlags: PhotoFlags = new PhotoFlags

  @Mixin var modelFlags: ModelFlags = new ModelFlags

  protected def labelFlags: LabelFlags

  protected def reportFlag: ReportFlag

  protected def defaultModel: ModelSource

  /** Adds the command's own flags. */
  protected def completed(options: ModelOptions): ModelOptions

  protected def open(source: ModelSource, options: ModelOptions): Scorer

  protected def formats: Seq[String] = Seq("table", "jsonl", "csv")

  protected def writesFiles: Boolean = outputFlags.output != null || reportFlag.file != null

  protected def ownInputs: Seq[Path] = Option(labelFlags.labels).toList

  protected def findPhotos(paths: Vector[Path]): Vector[FoundPhoto] =
    paths.flatMap(PhotoFinder.find(_, _ => false))

  protected def openOutput(format: String, job: Job): Output = {
    val text = Map[String, TextFormat]("table" -> TableFormat, "jsonl" -> JsonLines, "csv" -> csv)(format)
    outputFlags.openText(text, job.settings(), job.inputs, streams.out)
  }

  /** What else is done with each answer. It says what went wrong, if anything did. */
  protected def followUp(photos: Vector[FoundPhoto]): (FoundPhoto, Answer) => Option[String] = (_, _) => None

  final def call(): Int = {
    val format = outputFlags.formatAmong(formats)
    require(writesFiles || !outputFlags.overwrite, "--overwrite needs --output, --report or detect's --out")
    val targets = Seq(outputFlags.output, reportFlag.file).filter(_ != null).map(_.toAbsolutePath.normalize)
    require(targets.distinct == targets, "--output and --report name the same file")
    val options = completed(labelFlags.applyTo(photoFlags.applyTo(modelFlags.options)))
    val named = Option(model).fold(defaultModel)(Arguments.modelSource)
    val paths =
      places.toVector.flatMap(place => if (place.toString == "-") PathList.read(streams.in) else Seq(place))
    val photos = findPhotos(paths)
    val source = named.fetched
    closing(open(source, options)) { scorer =>
      import scorer.{classes, selection}
      val modelFiles = if (targets.isEmpty) Nil else source.filesOnDisk(modelFlags.epoch).values.toList
      val inputs = photos.flatMap(_.file).map(_.path) ++ modelFiles ++ ownInputs
      def settings = Json(
        "command" -> getClass.getSimpleName,
        "model" -> modelFiles.map(RecordedOutput.fingerprint).sorted,
        "options" -> options.withThreads(1).withJmx(true).toString,
        "--labels" -> labelFlags.names.fold("")(names => RecordedOutput.checksum(names.mkString("\n"))),
        "--classes" -> selection.classIds.toList.flatMap(_.toList.sorted),
        "--format" -> format
      )
      val job = new Job(new PhotoTree(paths, photos), classes, () => settings, inputs)
      reportFlag.writing(inputs, outputFlags.overwrite) { report =>
        closing(openOutput(format, job))(answerAll(scorer, photos, _, report))
      }
    }
  }

  private def answerAll(
      scorer: Scorer,
      photos: Vector[FoundPhoto],
      output: Output,
      report: Option[HtmlReport]
  ): Int = {
    val (summary, follow) = (new Summary, followUp(photos))
    val pending = output.restore(photos) { (photo, answer) =>
      report.foreach(_.add(photo, answer))
      summary.add(answer, answer.failure.isDefined)
    }
    val doneBefore = photos.size - pending.size
    if (doneBefore > 0) streams.err.println(s"Resuming after $doneBefore of ${photos.size} photos")
    scorer.run(pending, doneBefore, streams) { (photo, answer) =>
      // The output marks a photo as done, so it comes after all else that a kill would lose.
      val problem = answer.failure.orElse(follow(photo, answer))
      output.add(photo, answer)
      report.foreach(_.add(photo, answer))
      summary.add(answer, problem.isDefined)
      problem
    }
    output.finish()
    report.foreach(_.finish(summary.lines, leastScore = 0))
    if (photos.size != 1 || outputFlags.output != null) summary.lines.foreach(streams.err.println)
    if (summary.hasFailures) ExitCode.SOFTWARE else ExitCode.OK
  }
}
