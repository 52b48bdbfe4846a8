package org.apache.mxnet.cli

import java.nio.file.{Files, Path}
import java.util.concurrent.Callable

import org.apache.mxnet.infer.ModelSource
import org.apache.mxnet.internal.closing
import picocli.CommandLine.{Command, ExitCode, Mixin, Parameters, Option => Flag}

@Command(
  name = "eval",
  description = Array(
    "Measure a detector's COCO mAP, or a classifier's accuracy.",
    "A detector keeps scores down to 0.001, unless --threshold is given."
  ),
  sortOptions = false,
  sortSynopsis = false
)
private[cli] final class Eval(streams: Streams) extends Callable[Int] {
  @Parameters(
    paramLabel = "FOLDER",
    description = Array("The photos. For a classifier, they lie in folders that are named for their classes.")
  )
  var folder: Path = _

  @Flag(names = Array("--model"), paramLabel = "MODEL", description = Array(Arguments.ModelHelp))
  var model: String = _

  @Flag(
    names = Array("--annotations"),
    paramLabel = "PATH",
    description = Array(
      "For a detector: a COCO file, a folder of YOLO's labels, or a YOLO set's data.yaml.",
      "Default: the folder 'labels' that mirrors the folder 'images'."
    )
  )
  var annotations: Path = _

  @Flag(names = Array("--json"), description = Array("Print one line of JSON."))
  var json: Boolean = false

  @Mixin var reportFlag: ReportFlag = new ReportFlag

  @Flag(names = Array("--overwrite"), description = Array("Let --report replace a file that is no report."))
  var overwrite: Boolean = false

  @Mixin var labelFlags: LabelFlags = new LabelFlags

  @Mixin var formFlag: FormFlag = new FormFlag

  @Mixin var softmaxFlag: SoftmaxFlag = new SoftmaxFlag

  @Mixin var photoFlags: PhotoFlags = new PhotoFlags

  @Mixin var modelFlags: ModelFlags = new ModelFlags

  def call(): Int = {
    require(Files.isDirectory(folder), s"${FileNames.text(folder)} is not a folder")
    require(!overwrite || reportFlag.file != null, "--overwrite needs --report")
    val options =
      softmaxFlag.applyTo(formFlag.applyTo(labelFlags.applyTo(photoFlags.applyTo(modelFlags.options))))
    val tree = new PhotoTree(Seq(folder), PhotoFinder.find(folder, _ => false).toVector)
    require(tree.photos.exists(_.file.isDefined), s"${FileNames.text(folder)} holds no photos")
    val detects = annotations != null || YoloSet.liesBeside(tree)
    require(!detects || !softmaxFlag.noSoftmax, "--no-softmax cannot apply to a detector")
    def defaultModel = if (detects) ModelSource.detr() else ModelSource.defaultClassifier
    val source = Option(model).fold(defaultModel)(Arguments.modelSource).fetched
    def inputs = tree.photos.flatMap(_.file).map(_.path) ++ source.filesOnDisk(modelFlags.epoch).values ++
      Option(labelFlags.labels).toList
    if (detects) {
      val lenient = if (labelFlags.threshold == null) options.withThreshold(0.001) else options
      closing(Scorer.detecting(source, lenient, labelFlags)) { scorer =>
        val truth = readAnnotations(tree, scorer.classes)
        run(
          scorer,
          new DetectorEvaluation(truth, scorer.classes, scorer.selection, streams.err),
          inputs ++ truth.files
        )
      }
    } else
      closing(Scorer.classifying(source, options, labelFlags)) { scorer =>
        run(scorer, new ClassifierEvaluation(tree, scorer.classes, scorer.selection, streams.err), inputs)
      }
  }

  private def readAnnotations(tree: PhotoTree, classes: ModelClasses): Annotations =
    if (annotations == null || Files.isDirectory(annotations) || YoloSet.isDescription(annotations))
      YoloSet.read(tree, Option(annotations), classes, streams.err)
    else CocoFile.read(annotations).annotating(tree, streams.err)

  private def run(scorer: Scorer, evaluation: Evaluation, inputs: Seq[Path]): Int =
    reportFlag.writing(inputs, overwrite) { report =>
      var failures = 0
      scorer.run(evaluation.photos, 0, streams) { (photo, answer) =>
        val verdict = evaluation.judge(answer)
        report.foreach(_.add(photo, verdict))
        failures += verdict.shown.failure.size
        verdict.shown.failure
      }
      val table = evaluation.table(failures)
      if (json) streams.out.println(evaluation.json(failures)) else table.foreach(streams.out.println)
      report.foreach(_.finish(table, evaluation.leastShownScore))
      if (failures == 0) ExitCode.OK else ExitCode.SOFTWARE
    }
}
