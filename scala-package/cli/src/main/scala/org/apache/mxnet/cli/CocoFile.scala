package org.apache.mxnet.cli

import java.io.{EOFException, File, IOException, PrintStream}
import java.nio.file.{Files, Path}
import java.text.Normalizer

import scala.util.Try

import com.google.gson.{JsonElement, JsonObject, JsonParseException, JsonParser, JsonPrimitive}
import com.google.gson.stream.{JsonReader, JsonToken, MalformedJsonException}
import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.infer.Photo
import org.apache.mxnet.internal.closing

private[cli] final case class CocoImage(id: JsonPrimitive, fileName: String, size: Option[(Int, Int)])

private[cli] final case class CocoCategory(id: JsonPrimitive, name: String)

/**
 * The boxes of a COCO data set.
 *
 * @param images by id, which is the order in which pycocotools breaks ties
 */
private[cli] final class CocoFile private (
    file: Path,
    val images: Vector[CocoImage],
    val categories: Vector[CocoCategory],
    truths: Map[String, Vector[Truth]]
) {
  import CocoFile._

  def name: String = FileNames.text(file)

  def usedCategories: Set[Int] = truths.valuesIterator.flatMap(_.iterator.map(_.category)).toSet

  /** A photo is the image whose `file_name` ends its path, or else the one whose `file_name` ends in its own. */
  def imagesOf(tree: PhotoTree): Map[FoundPhoto, CocoImage] = {
    val byName = images.groupBy(image => parts(image.fileName))
    lazy val byEnding =
      images.flatMap(image => parts(image.fileName).tails.map(_ -> image).toList).groupBy(_._1)
    val pairs = tree.photos.filter(_.file.isDefined).flatMap { photo =>
      val path = parts(FileNames.text(tree.absolute(photo)).replace(File.separatorChar, '/'))
      val candidates = path.tails.find(byName.contains).map(byName).getOrElse {
        byEnding.getOrElse(parts(tree.nameOf(photo)), Vector.empty).map(_._2)
      }
      if (candidates.size > 1)
        Annotations
          .refuse(file, s"${photo.name} could be any of ${ModelClasses.some(candidates.map(_.fileName))}")
      candidates.map(photo -> _)
    }
    if (pairs.isEmpty)
      Annotations.refuse(file, s"no photo is among its images, ${ModelClasses.some(images.map(_.fileName))}")
    pairs.groupBy(pair => key(pair._2.id)).map { case (_, rivals) =>
      val fileName = rivals.head._2.fileName
      if (rivals.size == 1) rivals.head
      else
        rivals.find(pair => parts(tree.nameOf(pair._1)) == parts(fileName)).getOrElse {
          Annotations.refuse(file, s"$fileName could be any of ${ModelClasses.some(rivals.map(_._1.name))}")
        }
    }
  }

  /** An image without a photo fails in its turn, so that its objects count as missed. */
  def annotating(tree: PhotoTree, err: PrintStream): Annotations = {
    val photos = imagesOf(tree).map(pair => key(pair._2.id) -> pair._1)
    if (photos.size < tree.photos.size)
      err.println(
        s"note: leaving out ${tree.photos.size - photos.size} of the photos, which $name does not list"
      )
    val annotated = images.map { image =>
      def absent =
        FoundPhoto(Photo.unreadable(image.fileName, s"$name lists it, but the folder lacks it"), None)
      AnnotatedPhoto(
        photos.getOrElse(key(image.id), absent),
        image.size,
        truths.getOrElse(key(image.id), Nil)
      )
    }
    Annotations(categories.map(_.name), annotated, areInPixels = true, Seq(file))
  }
}

private[cli] object CocoFile {
  private final case class Entry(image: String, category: String, area: Area, isCrowd: Boolean)

  def highest(ids: Seq[JsonPrimitive]): Long = ids.flatMap(number(_).toList).foldLeft(0L)(_ max _.toLong)

  /** It holds one element at a time, since the outlines in a large set outweigh the heap. */
  def read(file: Path): CocoFile = Annotations.reading(file) {
    def refuse(reason: String): Nothing = Annotations.refuse(file, reason)
    val images = Vector.newBuilder[CocoImage]
    val categories = Vector.newBuilder[CocoCategory]
    val entries = Vector.newBuilder[Entry]
    closing(new JsonReader(Files.newBufferedReader(file))) { json =>
      def each(use: Fields => Any): Unit = {
        if (json.peek != JsonToken.BEGIN_ARRAY) refuse(s"${json.getPath} is not a list")
        json.beginArray()
        while (json.hasNext) {
          val place = json.getPath
          if (json.peek != JsonToken.BEGIN_OBJECT) refuse(s"$place is not an object")
          use(new Fields(JsonParser.parseReader(json).getAsJsonObject, reason => refuse(s"$place $reason")))
        }
        json.endArray()
      }
      def malformed = refuse(s"it is cut short, or is not JSON, at ${json.getPath}")
      try {
        if (json.peek != JsonToken.BEGIN_OBJECT)
          refuse("it is no object with images, annotations and categories")
        json.beginObject()
        while (json.hasNext) json.nextName() match {
          case "images" => each(one => images += CocoImage(one.value("id"), one.text("file_name"), one.size))
          case "categories" => each(one => categories += CocoCategory(one.value("id"), one.text("name")))
          case "annotations" =>
            each { one =>
              entries += Entry(
                key(one.value("image_id")),
                key(one.value("category_id")),
                one.box,
                one.isCrowd
              )
            }
          case _ => json.skipValue()
        }
        json.endObject()
        if (json.peek != JsonToken.END_DOCUMENT) malformed
      } catch {
        case _: MalformedJsonException | _: EOFException => malformed
        case failure: JsonParseException =>
          failure.getCause match {
            case _: MalformedJsonException | _: EOFException => malformed
            case cause: IOException => throw cause
            case _ => malformed
          }
      }
    }
    linked(file, images.result(), categories.result(), entries.result())
  }

  private def linked(
      file: Path,
      images: Vector[CocoImage],
      categories: Vector[CocoCategory],
      entries: Vector[Entry]
  ): CocoFile = {
    def positions(kind: String, ids: Vector[JsonPrimitive]): Map[String, Int] = {
      val keys = ids.map(key)
      if (keys.isEmpty) Annotations.refuse(file, s"it lists no $kind")
      for (id <- keys.diff(keys.distinct)) Annotations.refuse(file, s"two $kind have the id $id")
      keys.zipWithIndex.toMap.withDefault { id =>
        Annotations.refuse(file, s"an annotation refers to the id $id, which none of the $kind has")
      }
    }
    val imageAt = positions("images", images.map(_.id))
    val categoryAt = positions("categories", categories.map(_.id))
    val truths = entries.groupBy(_.image).map { case (image, own) =>
      key(images(imageAt(image)).id) -> own.map(entry =>
        Truth(categoryAt(entry.category), entry.area, entry.isCrowd)
      )
    }
    new CocoFile(file, images.sortBy(image => (number(image.id), key(image.id))), categories, truths)
  }

  private def number(id: JsonPrimitive): Option[BigDecimal] = Try(BigDecimal(id.getAsBigDecimal)).toOption

  /** 7 and 7.0 are one id. */
  private def key(id: JsonPrimitive): String =
    if (id.isNumber) id.getAsString.replaceFirst("[.]0+$", "") else id.getAsString

  private def parts(path: String): List[String] =
    Normalizer.normalize(path, Normalizer.Form.NFC).split("[/\\\\]").toList.filterNot(Set("", ".", ".."))

  private final class Fields(json: JsonObject, refuse: String => Nothing) {
    def value(name: String): JsonPrimitive = optional(name).getOrElse(refuse(s"has no $name"))

    def text(name: String): String = value(name).getAsString

    def size: Option[(Int, Int)] = {
      def side(name: String) = optional(name).map(finite(name, _).toInt).filter(_ > 0)
      for (width <- side("width"); height <- side("height")) yield width -> height
    }

    def isCrowd: Boolean =
      optional("iscrowd").exists(flag =>
        if (flag.isBoolean) flag.getAsBoolean else finite("iscrowd", flag) != 0
      )

    def box: Area = {
      val items = Option(json.get("bbox")).filter(_.isJsonArray).toVector.flatMap(_.getAsJsonArray.asScala)
      val numbers = items.map(finite("bbox", _))
      if (numbers.size != 4 || numbers.drop(2).exists(_ < 0)) refuse("has no bbox of x, y, width and height")
      Area(numbers(0), numbers(1), numbers(2), numbers(3))
    }

    private def optional(name: String): Option[JsonPrimitive] =
      Option(json.get(name)).filter(_.isJsonPrimitive).map(_.getAsJsonPrimitive)

    private def finite(name: String, item: JsonElement): Double =
      Try(item.getAsDouble).filter(java.lang.Double.isFinite(_)).getOrElse {
        refuse(s"has $item in its $name, which is no number")
      }
  }
}
