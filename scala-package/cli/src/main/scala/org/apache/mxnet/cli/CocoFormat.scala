package org.apache.mxnet.cli

import java.io.PrintStream

import scala.collection.mutable

import com.google.gson.JsonPrimitive

/**
 * A whole COCO data set. Its annotations come first, so that they need not be held in memory.
 *
 * @param reference lends its ids; what it lacks gets ids above all of its own
 */
private[cli] final class CocoFormat(
    tree: PhotoTree,
    classes: ModelClasses,
    reference: Option[CocoFile],
    err: PrintStream
) extends TextFormat {
  private val known: Map[FoundPhoto, CocoImage] = reference.map(_.imagesOf(tree)).getOrElse(Map.empty)
  private val lent: Map[Int, JsonPrimitive] = reference.toList.flatMap { file =>
    val positions = classes.categoriesAmong(file.categories.map(_.name), file.usedCategories)
    positions.toList.map(pair => pair._1 -> file.categories(pair._2).id)
  }.toMap
  private val lastImageId = reference.fold(0L)(file => CocoFile.highest(file.images.map(_.id)))
  private val firstCategoryId = reference.fold(0L)(file => CocoFile.highest(file.categories.map(_.id)) + 1)

  def writer(print: String => Unit): ResultWriter = {
    print("""{"info":{"description":"Detections by remx"},"licenses":[],"annotations":[""")
    new Writer(print)
  }

  private def ownId(classId: Int) = new JsonPrimitive(Long.box(firstCategoryId + classId))

  private final class Writer(print: String => Unit) extends ResultWriter {
    private val images = mutable.ArrayBuffer.empty[CocoImage]
    private val ownCategories = mutable.Map.empty[Int, String]
    private var annotations = 0L
    private var ownImages = 0L

    def add(photo: FoundPhoto, answer: Answer): Unit = answer match {
      case Answer.Objects(width, height, found) =>
        val image = known.getOrElse(photo, ownImage(photo))
        val size = image.size.getOrElse(width -> height)
        images += image.copy(size = Some(size))
        val lines = found.toVector.map { one =>
          if (!lent.contains(one.classId)) ownCategories(one.classId) = one.label
          val area = Area.of(one.box).inPixels(size)
          annotations += 1
          separator(annotations == 1) + Json(
            "id" -> annotations,
            "image_id" -> image.id,
            "category_id" -> lent.getOrElse(one.classId, ownId(one.classId)),
            "bbox" -> Seq(area.left, area.top, area.width, area.height),
            "area" -> Area.rounded(area.size),
            "iscrowd" -> 0,
            "score" -> one.score
          ).toString
        }
        print(lines.mkString)
      case _ =>
    }

    override def finish(): Unit = {
      print("\n],\"images\":[")
      for (at <- images.indices; size <- images(at).size) {
        val image = images(at)
        val json =
          Json("id" -> image.id, "file_name" -> image.fileName, "width" -> size._1, "height" -> size._2)
        print(separator(at == 0) + json.toString)
      }
      if (reference.isEmpty) for (names <- classes.labels; id <- names.indices) ownCategories(id) = names(id)
      val own = ownCategories.toVector.sorted.map(pair => CocoCategory(ownId(pair._1), pair._2))
      val all = reference.toVector.flatMap(_.categories) ++ own
      val categories = all.map(category => Json("id" -> category.id, "name" -> category.name))
      print(categories.mkString("\n],\"categories\":[\n", ",\n", "\n]}\n"))
      for (file <- reference if ownImages > 0)
        err.println(s"warning: ${file.name} lacks $ownImages of the photos, which got new ids")
      for (file <- reference if own.nonEmpty)
        err.println(s"warning: ${file.name} lacks ${ModelClasses.some(own.map(_.name))}, which got new ids")
    }

    private def ownImage(photo: FoundPhoto): CocoImage = {
      ownImages += 1
      CocoImage(new JsonPrimitive(Long.box(lastImageId + ownImages)), tree.nameOf(photo), None)
    }

    private def separator(isFirst: Boolean): String = if (isFirst) "\n" else ",\n"
  }
}
