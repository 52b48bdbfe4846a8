package org.apache.mxnet.cli

import java.io.IOException
import java.nio.file.{Files, Path}

import scala.util.Try

import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.{Detections, Detector, ModelOptions, ModelSource, Photo}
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
    extends PhotoCommand[Detector, Detections](streams, PhotoReport.OfDetections) {
  @Mixin var labelFlags: LabelFlags = new LabelFlags

  @Flag(
    names = Array("--form"),
    paramLabel = "NAME",
    description = Array(
      "How to read outputs that the model does not explain, such as rows (class, score and corners as " +
        "fractions) or gluon (ids, scores and boxes in pixels)."
    )
  )
  var form: String = _

  @Flag(
    names = Array("--out"),
    paramLabel = "DIR",
    description = Array("Save each photo there with its boxes, in folders like its own.")
  )
  var out: Path = _

  @Flag(
    names = Array("--overwrite"),
    description = Array("Let --out replace files. It never replaces an input.")
  )
  var overwrite: Boolean = false

  protected def defaultModel: ModelSource = ModelSource.detr()

  protected def completed(options: ModelOptions): ModelOptions = {
    require(out != null || !overwrite, "--overwrite needs --out")
    Option(form).foldLeft(labelFlags.applyTo(options))(_.withForm(_))
  }

  protected def open(source: ModelSource, options: ModelOptions): Detector = Detector.open(source, options)

  protected def answerEach(detector: Detector, photos: Iterator[Photo])(
      action: (Photo, Try[Detections]) => Unit
  ): Unit = detector.detectEach(photos)(action)

  override protected def findPhotos(): Vector[FoundPhoto] = {
    Option(out).foreach(OutputFolder.create)
    places.toVector.flatMap(PhotoFinder.find(_, isOutputFolder))
  }

  override protected def followUp(photos: Vector[FoundPhoto]): (FoundPhoto, Detections) => Option[String] = {
    val folder = Option(out).map(new OutputFolder(_, photos.flatMap(_.file), overwrite))
    (found, detections) => folder.flatMap(save(_, found, detections))
  }

  private def isOutputFolder(folder: Path): Boolean = {
    val isSame = out != null && Files.isSameFile(out, folder)
    if (isSame) streams.err.println(s"Not searching ${FileNames.text(folder)}, which is the --out folder")
    isSame
  }

  private def save(folder: OutputFolder, found: FoundPhoto, detections: Detections): Option[String] = {
    def problem(reason: String) = Some(s"cannot save the boxes of ${found.photo.name}: $reason")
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
