package org.apache.mxnet.cli

import java.io.PrintStream

import scala.collection.mutable

import org.apache.mxnet.cli.Table.decimal

/** Compares the answers for a set of photos with the truth. A photo that fails counts against the model. */
private[cli] sealed abstract class Evaluation {
  def photos: Vector[FoundPhoto]

  /** Takes the answer for the next of the `photos`. */
  def judge(answer: Answer): Verdict

  /** The headline figures, by their names in JSON. */
  def figures: Seq[(String, Double)]

  /** The names of a class's count and figures. */
  def columns: Seq[String]

  def byClass: Seq[ClassResult]

  /** Where the report's filter starts. */
  def leastShownScore: Double

  final def json(failures: Int): String = {
    val classes = byClass.map { result =>
      val start = Seq[(String, Any)]("name" -> result.name, columns.head -> result.count)
      Json(start ++ columns.tail.zip(result.figures): _*)
    }
    val rest = Seq[(String, Any)]("photos" -> photos.size, "failed" -> failures, "classes" -> classes)
    Json(figures ++ rest: _*).toString
  }

  final def table(failures: Int): Seq[String] = {
    val rows =
      byClass.map(result => Seq(result.name, result.count.toString) ++ result.figures.map(decimal(_, 4)))
    val headline = figures.map(figure => s"${figure._1} ${decimal(figure._2, 4)}").mkString(", ")
    s"$headline (${Summary.headline(photos.size, failures)})" +: Table.lines(("class" +: columns) +: rows, 1)
  }
}

private[cli] final case class ClassResult(name: String, count: Int, figures: Seq[Double])

private[cli] object Evaluation {

  /** Worse than any answer. */
  val FailureLoss: Double = 1e9
}

private[cli] final class DetectorEvaluation(
    annotations: Annotations,
    classes: ModelClasses,
    selection: Selection,
    err: PrintStream
) extends Evaluation {
  private val names = annotations.categories
  private val used = annotations.photos.flatMap(_.truths).filterNot(_.isCrowd).map(_.category).toSet
  private val categoryOf = classes.categoriesAmong(names, used)
  private val wanted = selection.classIds.fold(used)(_.flatMap(categoryOf.get(_).toList).intersect(used))
  private val precisions = wanted.map(_ -> new AveragePrecision).toMap
  private val upcoming = annotations.photos.iterator

  require(wanted.nonEmpty, "the annotations hold no object of any class that is asked for")
  for (unknown <- Some((wanted -- categoryOf.values).toVector.sorted) if unknown.nonEmpty)
    err.println(
      s"warning: the model has no class for ${ModelClasses.some(unknown.map(names))}, whose AP is therefore 0. " +
        s"--classes leaves categories out. ${classes.hint}"
    )

  val photos: Vector[FoundPhoto] = annotations.photos.map(_.photo)
  val columns: Seq[String] = Seq("objects", "AP", "AP50", "AP75")
  val leastShownScore: Double = 0.25

  def judge(answer: Answer): Verdict = {
    val annotated = upcoming.next()
    val truths = annotated.truths.filter(truth => wanted(truth.category))
    def failed(reason: String) = {
      measure(Nil, truths)
      Verdict(Answer.Failed(reason), Nil, Evaluation.FailureLoss)
    }
    answer match {
      case Answer.Objects(width, height, _) if width != height && annotated.size.contains(height -> width) =>
        failed(
          s"${annotated.photo.name}: upright it is ${width}x$height, but it was annotated as ${height}x$width. " +
            "Turn its boxes, or remove its EXIF orientation"
        )
      case Answer.Objects(width, height, all) =>
        val size = annotated.size.getOrElse(width -> height)
        val found = all.flatMap(one => categoryOf.get(one.classId).filter(wanted).map(_ -> one).toList)
        val inPixels =
          if (annotations.areInPixels) truths
          else truths.map(truth => truth.copy(area = truth.area.inPixels(size)))
        val loss =
          measure(found.map(pair => (pair._1, pair._2.score, Area.of(pair._2.box).inPixels(size))), inPixels)
        val shown = found.map(pair => pair._2.copy(label = names(pair._1))).filter(_.score >= 0.05f).take(100)
        val expected = inPixels.map(truth => names(truth.category) -> Some(truth.area.inFractions(size)))
        Verdict(Answer.Objects(width, height, shown), expected, loss)
      case _ => failed(answer.failure.mkString)
    }
  }

  lazy val byClass: Seq[ClassResult] = wanted.toVector.sorted.map { category =>
    val values = precisions(category).byOverlap
    ClassResult(
      names(category),
      precisions(category).objects,
      Seq(values.sum / values.size, values(0), values(5))
    )
  }

  def figures: Seq[(String, Double)] =
    columns.tail.zipWithIndex.map { case (name, at) =>
      s"m$name" -> byClass.map(_.figures(at)).sum / byClass.size
    }

  private def measure(found: Seq[(Int, Float, Area)], truths: Seq[Truth]): Double = {
    val (foundOf, truthsOf) = (found.groupBy(_._1), truths.groupBy(_.category))
    (foundOf.keySet ++ truthsOf.keySet).toVector.map { category =>
      val own = foundOf.getOrElse(category, Nil).map(one => one._2 -> one._3)
      precisions(category).add(own, truthsOf.getOrElse(category, Nil))
    }.sum
  }
}

/** Each photo's class is the name of the folder that holds it, directly below the tree's root. */
private[cli] final class ClassifierEvaluation(
    tree: PhotoTree,
    classes: ModelClasses,
    selection: Selection,
    err: PrintStream
) extends Evaluation {
  private val (sorted, loose) = tree.photos.partition(tree.nameOf(_).contains('/'))
  private val idsOf = sorted.map(folderOf).distinct.map(folder => folder -> classes.idsOf(folder)).toMap
  private val ranks = mutable.Map.empty[String, mutable.ArrayBuffer[Int]]

  require(
    sorted.nonEmpty,
    s"${FileNames.text(tree.root)} has no folders of photos, named for their classes. A detector needs --annotations"
  )
  for (unknown <- Some(idsOf.filter(_._2.isEmpty).keys.toVector.sorted) if selection.classIds.isEmpty)
    require(
      unknown.isEmpty,
      s"the model has no class for the folders ${ModelClasses.some(unknown)}. ${classes.hint}, and --classes " +
        "leaves folders out. A detector needs --annotations"
    )
  if (loose.nonEmpty)
    err.println(s"note: leaving out ${loose.size} of the photos, which lie in no class's folder")

  val photos: Vector[FoundPhoto] = sorted.filter(photo => idsOf(folderOf(photo)).exists(selection.wants))
  require(photos.nonEmpty, "no folder is named for any of the --classes")

  private val upcoming = photos.iterator
  private val measures =
    Seq("accuracy" -> 1, "top5Accuracy" -> 5).filter(one => selection.topK.forall(_ >= one._2))
  val columns: Seq[String] = "photos" +: measures.map(_._1)
  val leastShownScore: Double = 0

  def judge(answer: Answer): Verdict = {
    val folder = folderOf(upcoming.next())
    val ids = idsOf(folder)
    val found = answer match {
      case Answer.Classes(all) => all
      case _ => Nil
    }
    val rank = found.indexWhere(one => ids.contains(one.classId))
    ranks.getOrElseUpdate(folder, mutable.ArrayBuffer.empty[Int]) += (if (rank < 0) Int.MaxValue else rank)
    // Sure mistakes come first, and sure right answers last.
    val sureness = found.headOption.fold(0.0)(best => math.atan(best.score.toDouble))
    val loss =
      if (answer.failure.isDefined) Evaluation.FailureLoss else if (rank == 0) -sureness else 4 + sureness
    Verdict(answer, Seq(classes.labels.fold(ids.head.toString)(_(ids.head)) -> None), loss)
  }

  def byClass: Seq[ClassResult] = ranks.toVector.sortBy(_._1).map { case (folder, own) =>
    ClassResult(folder, own.size, accuracies(own.toVector))
  }

  def figures: Seq[(String, Double)] = columns.tail.zip(accuracies(ranks.values.flatten.toVector))

  private def accuracies(own: Seq[Int]): Seq[Double] =
    measures.map(measure => own.count(_ < measure._2).toDouble / own.size)

  private def folderOf(photo: FoundPhoto): String = tree.nameOf(photo).takeWhile(_ != '/')
}
