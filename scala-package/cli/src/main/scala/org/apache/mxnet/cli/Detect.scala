package org.apache.mxnet.cli

import java.io.IOException
import java.nio.file.{Files, Path}
import java.util.concurrent.Callable

import scala.util.{Failure, Success, Try}

import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer._
import org.apache.mxnet.infer.loading.FileFailure
import picocli.CommandLine.{Command, ExitCode, Mixin, Parameters, Option => Flag}

@Command(
  name = "detect",
  description = Array("Find the objects in photos."),
  sortOptions = false,
  sortSynopsis = false
)
private[cli] final class Detect(streams: Streams) extends Callable[Int] {
  @Parameters(
    arity = "1..*",
    paramLabel = "PHOTO_OR_FOLDER",
    description = Array("JPEG, PNG, GIF, BMP, WebP or TIFF files, or folders to search for them.")
  )
  var places: Array[Path] = _

  @Flag(
    names = Array("--model"),
    paramLabel = "PREFIX",
    description = Array(
      "The checkpoint PREFIX-symbol.json and PREFIX-0000.params, or a folder made by 'prepare'.",
      "Default: facebook/detr-resnet-50, downloaded once (167 MB)."
    )
  )
  var model: String = _

  @Flag(
    names = Array("--size"),
    paramLabel = "WxH",
    description = Array(
      "The size that photos are resized to; smaller is faster.",
      "Needed unless the graph or a preprocessor_config.json beside it gives one."
    )
  )
  var size: String = _

  @Flag(
    names = Array("--keep-aspect"),
    description = Array("Fit photos inside that size; do not stretch them.")
  )
  var keepAspect: Boolean = false

  @Flag(
    names = Array("--mean"),
    paramLabel = "R,G,B",
    description = Array(
      "Subtract this from pixels of 0 to 255.",
      "Needed, with --std, unless the model gives its scale. Raw pixels are --mean 0,0,0 --std 1,1,1."
    )
  )
  var mean: String = _

  @Flag(names = Array("--std"), paramLabel = "R,G,B", description = Array("Then divide them by this."))
  var std: String = _

  @Flag(names = Array("--bgr"), description = Array("Feed the channels as blue, green, red."))
  var bgr: Boolean = false

  @Flag(
    names = Array("--form"),
    paramLabel = "NAME",
    description = Array(
      "How to read outputs that the graph does not explain: rows (class, score and corners as fractions) or " +
        "gluon (ids, scores and boxes in pixels)."
    )
  )
  var form: String = _

  @Flag(
    names = Array("--labels"),
    paramLabel = "FILE",
    description = Array(
      "A name for each class, one a line. Default: synset.txt beside the model, else class numbers."
    )
  )
  var labels: Path = _

  @Flag(
    names = Array("--threshold"),
    paramLabel = "SCORE",
    description = Array("Leave out objects that score less. Default: 0.5.")
  )
  var threshold: java.lang.Double = _

  @Flag(names = Array("--json"), description = Array("Print one line of JSON for each photo."))
  var json: Boolean = false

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

  @Flag(
    names = Array("--max-pixels"),
    paramLabel = "N",
    description = Array("Refuse larger photos. Default: remx.maxPixels, else 200000000.")
  )
  var maxPixels: java.lang.Long = _

  @Mixin var modelFlags: ModelFlags = new ModelFlags

  def call(): Int = {
    require(out != null || !overwrite, "--overwrite needs --out")
    val chosen = options
    val source = Option(model).fold(ModelSource.detr())(Arguments.modelSource)
    Option(out).foreach(OutputFolder.create)
    val photos = places.toVector.flatMap(PhotoFinder.find(_, isOutputFolder))
    val failures = closing(Detector.open(source, chosen))(detectAll(_, photos))
    if (failures > 0 && photos.size > 1) streams.err.println(s"$failures of ${photos.size} photos failed")
    if (failures == 0) ExitCode.OK else ExitCode.SOFTWARE
  }

  private def isOutputFolder(folder: Path): Boolean = {
    val isSame = out != null && Files.isSameFile(out, folder)
    if (isSame) streams.err.println(s"Not searching ${FileNames.text(folder)}, which is the --out folder")
    isSame
  }

  private def options: ModelOptions = {
    val changes = Seq[Option[ModelOptions => ModelOptions]](
      Option(size).map(Arguments.widthAndHeight).map { case (width, height) => _.withSize(width, height) },
      Option(mean).map(Arguments.colour("--mean", _)).map { case (r, g, b) => _.withMean(r, g, b) },
      Option(std).map(Arguments.colour("--std", _)).map { case (r, g, b) => _.withStd(r, g, b) },
      Option(form).map(name => _.withForm(name)),
      Option(labels).map(file => _.withLabels(Labels.read(file))),
      Option(threshold).map(least => _.withThreshold(least)),
      Option(maxPixels).map(limit => _.withMaxPixels(limit))
    )
    changes.flatten.foldLeft(modelFlags.options.withKeepAspect(keepAspect).withBgr(bgr))((o, change) =>
      change(o)
    )
  }

  /** Returns how many photos failed. */
  private def detectAll(detector: Detector, photos: Vector[FoundPhoto]): Int = {
    val folder = Option(out).map(new OutputFolder(_, photos.flatMap(_.file), overwrite))
    var (done, failures) = (0, 0)
    closing(new ProgressBar("Photos", photos.size.toLong, _.toString, streams.err)) { bar =>
      // A reader that has gone, as `head` does, needs no more.
      detector.detectEach(photos.iterator.map(_.photo).takeWhile(_ => !streams.out.checkError)) {
        (photo, result) =>
          bar.erase()
          print(photo, result)
          val problem = result match {
            case Failure(reason) => Some(reason.getMessage)
            case Success(detections) => folder.flatMap(save(_, photos(done), detections))
          }
          problem.foreach(message => streams.err.println(s"error: $message"))
          failures += problem.size
          done += 1
          if (done < photos.size) bar.update(done.toLong)
      }
    }
    failures
  }

  private def print(photo: Photo, result: Try[Detections]): Unit =
    if (json) streams.out.println(DetectionReport.json(photo.name, result))
    else
      result.foreach(detections => DetectionReport.table(photo.name, detections).foreach(streams.out.println))

  /** Says what went wrong, if anything did. */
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
