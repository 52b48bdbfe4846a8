package org.apache.mxnet.cli

import java.io.PrintStream
import java.nio.file.{Files, Path}

import scala.util.Try

import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.infer.Labels
import org.yaml.snakeyaml.{LoaderOptions, Yaml}
import org.yaml.snakeyaml.error.YAMLException
import org.yaml.snakeyaml.nodes.{MappingNode, Node, ScalarNode, SequenceNode}

/** YOLO's annotations: for each photo that has objects, a text file with a class and a box on each line. */
private[cli] object YoloSet {
  val NamesFile: String = "classes.txt"

  private val NamesFiles = Seq(NamesFile, "obj.names", "data.yaml", "data.yml", "dataset.yaml")
  private val MaxClasses = 1000 * 1000

  def labelFile(photo: Path): Path =
    photo.resolveSibling(FileNames.renamed(photo)(_.replaceFirst("[.][^.]*$", "") + ".txt"))

  def isDescription(file: Path): Boolean =
    !Files.isDirectory(file) && Set("yaml", "yml")(PhotoFinder.extensionOf(file))

  /** Whether any photo has a file in a `labels` folder that mirrors its `images` folder. */
  def liesBeside(tree: PhotoTree): Boolean =
    tree.photos.exists(photo => mirrored(tree.absolute(photo)).exists(at => Files.exists(labelFile(at))))

  /** @param place a folder of labels or of the whole set, or its YAML file; without one, labels mirror the photos */
  def read(tree: PhotoTree, place: Option[Path], classes: ModelClasses, err: PrintStream): Annotations = {
    val folder = place.filter(Files.isDirectory(_)).map(_.toAbsolutePath.normalize)
    val files = labelFiles(tree, folder)
    val first = files.flatten.headOption.getOrElse {
      Annotations.refuse(place.getOrElse(tree.root), "no photo has a .txt file of labels there")
    }
    val above = Iterator.iterate(first.getParent)(_.getParent).takeWhile(_ != null)
    val top = (folder.toList :+ tree.root).map(_.getNameCount).min - 2
    val nearby =
      above.takeWhile(_.getNameCount >= top).flatMap(at => NamesFiles.iterator.map(at.resolve(_: String)))
    val namesFile = place.filter(isDescription).orElse(nearby.find(Files.isRegularFile(_)))
    err.println(namesFile.fold("note: found no classes.txt or data.yaml, so class numbers are the model's") {
      file =>
        s"note: the classes are named in ${FileNames.text(file)}"
    })
    val names = namesFile
      .map(file => if (isDescription(file)) namesIn(file) else Labels.read(file))
      .orElse(classes.labels)
    val photos = tree.photos.zip(files).map { case (photo, file) =>
      AnnotatedPhoto(photo, None, file.toList.flatMap(truthsIn(_, names.fold(MaxClasses)(_.size))))
    }
    def numbers = (0 to photos.flatMap(_.truths).foldLeft(0)(_ max _.category)).map(_.toString)
    Annotations(names.getOrElse(numbers), photos, areInPixels = false, files.flatten ++ namesFile.toList)
  }

  /** Each photo's file, in the usual layout that gives the most photos one. */
  private def labelFiles(tree: PhotoTree, folder: Option[Path]): Vector[Option[Path]] = {
    def layout(place: FoundPhoto => Option[Path]): Vector[Option[Path]] =
      tree.photos.map(photo => photo.file.flatMap(_ => place(photo)).map(labelFile).filter(Files.exists(_)))
    val layouts = Seq(
      layout(photo => mirrored(tree.absolute(photo)).filter(at => folder.forall(at.startsWith(_: Path)))),
      layout(photo => Some(folder.getOrElse(tree.root).resolve(tree.relative(photo)))),
      layout(photo =>
        folder.flatMap(at => replacingImages(tree.relative(photo), Nil).map(at.resolve(_: Path)))
      )
    )
    layouts.maxBy(_.count(_.isDefined))
  }

  private def mirrored(photo: Path): Option[Path] =
    replacingImages(photo, Seq(Path.of("labels"))).map(photo.getRoot.resolve(_: Path))

  /** The names of `path`, with others in place of its last folder `images`. */
  private def replacingImages(path: Path, others: Seq[Path]): Option[Path] = {
    val names = path.iterator.asScala.toVector
    Some(names.init.lastIndexWhere(_.toString == "images"))
      .filter(_ >= 0)
      .map(names.patch(_, others, 1).reduce[Path](_.resolve(_)))
  }

  /** A line may end in a score, or hold an outline in place of a box. */
  private def truthsIn(file: Path, classes: Int): Seq[Truth] = {
    val lines = Annotations.reading(file)(Files.readString(file)).stripPrefix("\uFEFF").split("\r{0,2}\n|\r")
    for (at <- lines.indices if !lines(at).isBlank && !lines(at).strip.startsWith("#")) yield {
      def refuse(reason: String): Nothing = Annotations.refuse(file, s"line ${at + 1} $reason")
      val numbers = lines(at).split("[\\h\\v]+").toVector.filter(_.nonEmpty).map { word =>
        Try(BigDecimal(word).toDouble)
          .getOrElse(refuse(s"has '${word.take(40)}', which is no number such as 0.25"))
      }
      if (numbers.size < 5 || numbers.size > 6 && numbers.size % 2 == 0)
        refuse("is not a class, then a box's centre, width and height")
      val (category, rest) = (numbers.head, numbers.tail)
      if (category != math.rint(category) || category < 0 || category >= classes)
        refuse(
          s"has the class ${category.toString.stripSuffix(".0")}, which is not one from 0 to ${classes - 1}"
        )
      for (value <- rest.find(value => value < -0.01 || value > 1.01))
        refuse(s"has $value, but YOLO's boxes are fractions of the photo, from 0 to 1")
      val area =
        if (rest.size < 6) Area(rest(0) - rest(2) / 2, rest(1) - rest(3) / 2, rest(2), rest(3))
        else {
          val (xs, ys) = rest.grouped(2).map(point => point(0) -> point(1)).toVector.unzip
          val (left, top) = (xs.reduce(_ min _), ys.reduce(_ min _))
          Area(left, top, xs.reduce(_ max _) - left, ys.reduce(_ max _) - top)
        }
      Truth(category.toInt, area, isCrowd = false)
    }
  }

  /** Read as nodes, so that a class called `no` or `010` keeps its spelling. */
  private def namesIn(file: Path): IndexedSeq[String] = {
    def refuse(reason: String): Nothing = Annotations.refuse(file, reason)
    def text(node: Node): String = node match {
      case scalar: ScalarNode => scalar.getValue
      case _ => refuse(s"line ${node.getStartMark.getLine + 1} holds no plain name")
    }
    def entries(node: Node): Vector[(String, Node)] = node match {
      case mapping: MappingNode =>
        mapping.getValue.asScala.toVector.map(entry => text(entry.getKeyNode) -> entry.getValueNode)
      case _ => Vector.empty
    }
    val content = Annotations.reading(file)(Files.readString(file))
    val document =
      try new Yaml(new LoaderOptions).compose(new java.io.StringReader(content))
      catch { case failure: YAMLException => refuse(failure.getMessage.strip) }
    entries(document).toMap.get("names") match {
      case Some(list: SequenceNode) => list.getValue.asScala.toVector.map(text)
      case Some(mapping: MappingNode) =>
        val numbered = entries(mapping)
        val byNumber = numbered.toMap
        numbered.indices.map(id =>
          text(byNumber.getOrElse(id.toString, refuse(s"its names lack the class $id")))
        )
      case _ => refuse("it has no list of names")
    }
  }
}
