package org.apache.mxnet.cli

import java.nio.file.{Files, Path}
import java.nio.file.LinkOption.NOFOLLOW_LINKS
import java.nio.file.StandardOpenOption.CREATE_NEW
import java.util.Locale

import scala.collection.mutable
import scala.util.Try

import org.apache.mxnet.infer.Labels

/** YOLO's labels: a text file for each photo, in a tree like the photos' own, and the names in `classes.txt`. */
private[cli] final class YoloFolder(val root: Path, tree: PhotoTree, classes: ModelClasses)
    extends ResultWriter {
  private val namesFile = root.resolve(YoloSet.NamesFile)

  /** A list that is there already, and says the same, may well be the user's `--labels`. */
  private val namesToWrite = classes.labels.filterNot(Try(Labels.read(namesFile)).toOption.contains(_))

  /** The files that a run would write. */
  val targets: Vector[Path] = {
    // Many file systems ignore case.
    def key(file: Path) = FileNames.text(file).toLowerCase(Locale.ROOT)
    val owners = mutable.Map(key(namesFile) -> "the list of classes")
    val labelFiles = for (photo <- tree.photos if photo.file.isDefined) yield {
      val target = targetOf(photo)
      for (owner <- owners.put(key(target), photo.name))
        require(
          owner == photo.name,
          s"$owner and ${photo.name} would share ${FileNames.text(target)}: rename one"
        )
      target
    }
    labelFiles ++ namesToWrite.map(_ => namesFile).toList
  }

  def add(photo: FoundPhoto, answer: Answer): Unit = answer match {
    case Answer.Objects(_, _, found) =>
      val lines = found.map { one =>
        val area = Area.of(one.box)
        val numbers = Seq(area.left + area.width / 2, area.top + area.height / 2, area.width, area.height)
        numbers.map(Table.decimal(_, 6)).mkString(s"${one.classId} ", " ", "\n")
      }
      write(targetOf(photo), lines.mkString)
    case _ => photo.file.foreach(_ => Files.deleteIfExists(targetOf(photo)))
  }

  /** The user may have corrected the file since. */
  override def restore(photo: FoundPhoto, answer: Answer): Unit =
    if (answer.failure.isEmpty && !Files.exists(targetOf(photo), NOFOLLOW_LINKS)) add(photo, answer)

  override def finish(): Unit =
    namesToWrite.foreach(names => write(namesFile, names.map(_.replaceAll("\\R", " ") + "\n").mkString))

  private def targetOf(photo: FoundPhoto): Path = YoloSet.labelFile(root.resolve(tree.relative(photo)))

  /** A link is replaced, not followed. */
  private def write(file: Path, text: String): Unit = {
    OutputFolder.create(file.toAbsolutePath.getParent)
    Files.deleteIfExists(file)
    Files.writeString(file, text, CREATE_NEW)
  }
}
