package org.apache.mxnet.cli

import java.nio.file.Path
import java.util.concurrent.Callable

import scala.util.{Failure, Success, Try}

import org.apache.mxnet.infer.{closing, ModelOptions, ModelSource, Photo, ProgressBar}
import picocli.CommandLine.{ExitCode, Mixin, Parameters, Option => Flag}

/** A command that finds photos, and prints a model's answer `A` to each of them, in order. */
private[cli] abstract class PhotoCommand[M <: AutoCloseable, A](streams: Streams, report: PhotoReport[A])
    extends Callable[Int] {
  @Parameters(
    arity = "1..*",
    paramLabel = "PHOTO_OR_FOLDER",
    description = Array("JPEG, PNG, GIF, BMP, WebP or TIFF files, or folders to search for them.")
  )
  var places: Array[Path] = _

  @Flag(names = Array("--model"), paramLabel = "MODEL", description = Array(Arguments.ModelHelp))
  var model: String = _

  @Flag(names = Array("--json"), description = Array("Print one line of JSON for each photo."))
  var json: Boolean = false

  @Mixin var photoFlags: PhotoFlags = new PhotoFlags

  @Mixin var modelFlags: ModelFlags = new ModelFlags

  protected def defaultModel: ModelSource

  /** Adds the command's own flags. */
  protected def completed(options: ModelOptions): ModelOptions

  protected def open(source: ModelSource, options: ModelOptions): M

  protected def answerEach(model: M, photos: Iterator[Photo])(action: (Photo, Try[A]) => Unit): Unit

  protected def findPhotos(): Vector[FoundPhoto] = places.toVector.flatMap(PhotoFinder.find(_, _ => false))

  /** What else is done with each answer. It says what went wrong, if anything did. */
  protected def followUp(photos: Vector[FoundPhoto]): (FoundPhoto, A) => Option[String] = (_, _) => None

  final def call(): Int = {
    val options = completed(photoFlags.applyTo(modelFlags.options))
    val source = Option(model).fold(defaultModel)(Arguments.modelSource)
    val photos = findPhotos()
    val failures = closing(open(source, options))(answerAll(_, photos))
    if (failures > 0 && photos.size > 1) streams.err.println(s"$failures of ${photos.size} photos failed")
    if (failures == 0) ExitCode.OK else ExitCode.SOFTWARE
  }

  /** Returns how many photos failed. */
  private def answerAll(opened: M, photos: Vector[FoundPhoto]): Int = {
    val follow = followUp(photos)
    var (done, failures) = (0, 0)
    closing(new ProgressBar("Photos", photos.size.toLong, _.toString, streams.err)) { bar =>
      // A reader that has gone, as `head` does, needs no more.
      answerEach(opened, photos.iterator.map(_.photo).takeWhile(_ => !streams.out.checkError)) {
        (photo, answer) =>
          val result = answer.flatMap(report.printable(photo.name, _))
          bar.erase()
          if (json) streams.out.println(report.json(photo.name, result))
          else result.foreach(report.table(photo.name, _).foreach(streams.out.println))
          val problem = result match {
            case Failure(reason) => Some(reason.getMessage)
            case Success(found) => follow(photos(done), found)
          }
          problem.foreach(message => streams.err.println(s"error: $message"))
          failures += problem.size
          done += 1
          if (done < photos.size) bar.update(done.toLong)
      }
    }
    failures
  }
}
