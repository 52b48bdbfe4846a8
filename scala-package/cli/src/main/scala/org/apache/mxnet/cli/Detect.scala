package org.apache.mxnet.cli

import java.io.IOException
import java.nio.file.{Files, Path}

import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.{Detections, ModelOptions, ModelSource}
import org.apache.mxnet.infer.loading.FileFailure
import picocli.CommandLine.{Command, Mixin, Option => Flag}

@Command(
  name = "detect",
  description = Array(
    "Find the objects in photos.",
    "The default model is facebook/detr-resnet-50, which is downloaded once (167 MB)."
  ),
  sortOptions = false,
  sortSynopsis = false
)
private[cli] final class Detect(streams: Streams)
    extends PhotoCommand(
      streams,
      new CsvFormat("width", "height", "label", "classId", "score", "xmin", "ymin", "xmax", "ymax")
    ) {
  @Mixin var labelFlags: LabelFlags = new LabelFlags

  @Mixin var formFlag: FormFlag = new FormFlag

  @Mixin var reportFlag: ReportFlag = new ReportFlag

  @Flag(
    names = Array("--out"),
    paramLabel = "DIR",
    description = Array("Save each photo there with its boxes, in folders like its own.")
  )
  var out: Path = _

  @Flag(
    names = Array("--annotations"),
    paramLabel = "FILE",
    description = Array("For --format coco: take the ids of images and categories from this COCO file.")
  )
  var annotations: Path = _

  protected def defaultModel: ModelSource = ModelSource.detr()

  protected def completed(options: ModelOptions): ModelOptions = {
    require(annotations == null || outputFlags.format == "coco", "--annotations needs --format coco")
    require(
      out == null || !outputFlags.resume || outputFlags.overwrite,
      "--resume with --out needs --overwrite, since the last photo may be drawn again"
    )
    formFlag.applyTo(options)
  }

  protected def open(source: ModelSource, options: ModelOptions): Scorer =
    Scorer.detecting(source, options, labelFlags)

  override protected def formats: Seq[String] = super.formats ++ Seq("coco", "yolo")

  override protected def writesFiles: Boolean = super.writesFiles || out != null

  override protected def ownInputs: Seq[Path] = super.ownInputs ++ Option(annotations).toList

  override protected def findPhotos(paths: Vector[Path]): Vector[FoundPhoto] = {
    Option(out).foreach(OutputFolder.create)
    paths.flatMap(PhotoFinder.find(_, isOutputFolder))
  }

  override protected def openOutput(format: String, job: Job): Output = {
    def settings = {
      val all = job.settings()
      all.addProperty("--annotations", Option(annotations).fold("")(RecordedOutput.fingerprint))
      all.addProperty("folder of photos", FileNames.text(job.tree.root))
      all
    }
    format match {
      case "coco" =>
        val coco = new CocoFormat(job.tree, job.classes, Option(annotations).map(CocoFile.read), streams.err)
        outputFlags.openText(coco, settings, job.inputs, streams.out)
      case "yolo" =>
        outputFlags.openFolder(
          new YoloFolder(outputFlags.output, job.tree, job.classes),
          settings,
          job.inputs
        )
      case _ => super.openOutput(format, job)
    }
  }

  override protected def followUp(photos: Vector[FoundPhoto]): (FoundPhoto, Answer) => Option[String] = {
    val folder = Option(out).map(new OutputFolder(_, photos.flatMap(_.file), outputFlags.overwrite))
    (found, answer) =>
      answer match {
        case objects: Answer.Objects => folder.flatMap(save(_, found, objects))
        case _ => None
      }
  }

  private def isOutputFolder(folder: Path): Boolean = {
    val isSame = out != null && Files.isSameFile(out, folder)
    if (isSame) streams.err.println(s"Not searching ${FileNames.text(folder)}, which is the --out folder")
    isSame
  }

  private def save(folder: OutputFolder, found: FoundPhoto, objects: Answer.Objects): Option[String] = {
    val detections = new Detections(objects.found.toVector, objects.width, objects.height)
    def problem(reason: String) = Some(s"cannot save the boxes of ${found.name}: $reason")
    try {
      for (file <- found.file) {
        val saved = folder.save(file)(BoxedPhoto.draw(file.path, detections))
        streams.err.println(s"Wrote ${FileNames.text(saved)}")
      }
      None
    } catch {
      case failure: IOException => problem(FileFailure.withFile(failure))
      case failure: MXNetError => problem(failure.getMessage)
      case _: OutOfMemoryError => problem("the heap is too small for it; raise -Xmx")
    }
  }
}
