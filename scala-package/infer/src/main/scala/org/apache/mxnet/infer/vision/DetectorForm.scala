package org.apache.mxnet.infer.vision

import org.apache.mxnet.{MXNetError, NDArray, Shape}

/** A way in which detectors report what they found, by the name that `withForm` takes. */
private[infer] abstract class DetectorForm(val name: String) {

  /** What the outputs are, in words. */
  def outline: String

  /** The positions of the outputs of these names, in the order in which the other members take them. */
  def order(names: Seq[String]): Seq[Int] = names.indices

  /** An extent that depends on the photo is -1. */
  def fits(outputs: Seq[Seq[Int]]): Boolean

  final def fitsNamed(outputs: Seq[Shape], names: Seq[String]): Boolean = fits(
    order(names).map(outputs(_).toVector)
  )

  /** How many classes outputs that fit tell apart, if their shapes show it. */
  def classes(outputs: Seq[Seq[Int]]): Option[Long] = None

  /**
   * The objects in one photo. A row is a class, a score and four corners as fractions of `input`. Rows that score
   * less than `threshold` may be left out, but one whose score is NaN is not.
   */
  def found(outputs: IndexedSeq[NDArray], input: Size, threshold: Float): Vector[Array[Float]]

  /** As `found`, less the classes that are not `wanted`. No box changes its class for that. */
  def foundAmong(
      outputs: IndexedSeq[NDArray],
      input: Size,
      threshold: Float,
      wanted: Int => Boolean
  ): Vector[Array[Float]] =
    found(outputs, input, threshold).filter(row => wanted(row(0).toInt) || row(0).isNaN || row(1).isNaN)

  /** Refuses kept `rows` which show that the model's outputs are not in this form after all. */
  def confirm(rows: Seq[Array[Float]], model: String): Unit = ()
}

private[infer] object DetectorForm {

  /** MXNet's forms, which have a fixed number of rows for each photo of a batch. */
  sealed abstract class Tabular(name: String) extends DetectorForm(name) {

    /** For each photo, its rows in the model's order, with any columns that it adds, less the padding of class -1. */
    final def rows(outputs: IndexedSeq[NDArray], input: Size): Vector[Vector[Array[Float]]] = {
      val shape = outputs.head.shape
      val (batch, rowsPerPhoto) = (shape(0), shape(1))
      if (rowsPerPhoto == 0) Vector.fill(batch)(Vector.empty)
      else {
        val table = read(outputs, input)
        Vector.tabulate(batch) { photo =>
          Iterator
            .range(photo * rowsPerPhoto, (photo + 1) * rowsPerPhoto)
            .filterNot(table.isPadding)
            .map(table.row)
            .toVector
        }
      }
    }

    final def found(outputs: IndexedSeq[NDArray], input: Size, threshold: Float): Vector[Array[Float]] =
      rows(outputs, input).head.map(_.take(6))

    protected def read(outputs: IndexedSeq[NDArray], input: Size): Table
  }

  trait Table {
    def isPadding(index: Int): Boolean

    def row(index: Int): Array[Float]
  }

  sealed abstract class OneTable extends Tabular("rows") {
    def outline: String =
      "one output of (batch, rows, 6): class, score, xmin, ymin, xmax and ymax, with corners as fractions"

    def fits(outputs: Seq[Seq[Int]]): Boolean = outputs.head.size == 3 && outputs.head.last >= 6

    protected def read(outputs: IndexedSeq[NDArray], input: Size): Table = new Table {
      private val values = outputs.head.toArray
      private val columns = outputs.head.shape(2)

      def isPadding(index: Int): Boolean = values(index * columns) < 0

      def row(index: Int): Array[Float] = values.slice(index * columns, (index + 1) * columns)
    }
  }

  /** MXNet's SSD. */
  object Rows extends OneTable

  /** For a graph that shows the order of its columns, but not the unit of its corners. */
  object UnconfirmedRows extends OneTable {
    override def confirm(rows: Seq[Array[Float]], model: String): Unit =
      for (row <- rows.find(row => row(2) + row(4) > 4 || row(3) + row(5) > 4))
        throw new MXNetError(
          s"the model $model gave the corners ${row.slice(2, 6).mkString(", ")}, which are not fractions of the " +
            "photo. Divide them by the input's size in its graph, or split its rows into GluonCV's three outputs"
        )
  }

  object Gluon extends Tabular("gluon") {
    def outline: String =
      "GluonCV's ids, scores and boxes of (batch, rows, 4), with corners in pixels"

    def fits(outputs: Seq[Seq[Int]]): Boolean = outputs match {
      case Seq(ids, scores, Seq(batch, rows, 4), _*) =>
        Seq(ids, scores).forall(Set(Seq(batch, rows), Seq(batch, rows, 1)))
      case _ => false
    }

    protected def read(outputs: IndexedSeq[NDArray], input: Size): Table = new Table {
      private val ids = outputs(0).toArray
      private val scores = outputs(1).toArray
      private val boxes = outputs(2).toArray

      def isPadding(index: Int): Boolean = ids(index) < 0

      def row(index: Int): Array[Float] =
        inFractions(input)(Array(ids(index), scores(index)) ++ boxes.slice(4 * index, 4 * index + 4))
    }
  }

  /** A row from a box's centre, width and height. */
  def centred(classId: Int, score: Float, box: Int => Float): Array[Float] = {
    def corner(axis: Int, side: Float) = box(axis) + side * box(axis + 2)
    Array(classId.toFloat, score, corner(0, -0.5f), corner(1, -0.5f), corner(0, 0.5f), corner(1, 0.5f))
  }

  /** For a row whose corners are in pixels. */
  def inFractions(input: Size)(row: Array[Float]): Array[Float] =
    Array(
      row(0),
      row(1),
      row(2) / input.width,
      row(3) / input.height,
      row(4) / input.width,
      row(5) / input.height
    )

  /** NaN comes first, so that no limit hides it. */
  def bestFirst[A](items: Vector[A])(score: A => Float): Vector[A] =
    items.sortWith((a, b) => java.lang.Float.compare(score(a), score(b)) > 0)

  // Lazy, since some forms use this object.
  private lazy val All: Seq[DetectorForm] = Seq(
    Rows,
    Gluon,
    QueryForm.Detr,
    QueryForm.RtDetr,
    QueryForm.DeformableDetr,
    YoloForm.Raw,
    YoloForm.Rows,
    TorchvisionForm
  )
  lazy val Names: Seq[String] = All.map(_.name)

  def named(name: String): Option[DetectorForm] = All.find(_.name == name)

  /** The form that the outputs' shapes allow, which is all that MXNet's `ObjectDetector` asks. */
  def byShapes(outputs: Seq[Shape], model: String): Tabular =
    Seq[Tabular](Rows, Gluon).find(_.fits(outputs.map(_.toVector))).getOrElse {
      throw new IllegalArgumentException(
        s"the model $model is not a detector: its outputs are ${outputs.mkString(", ")}, but a detector gives " +
          Seq(Rows, Gluon).map(_.outline).mkString(", or else ")
      )
    }

  /** Models of the DETR families borrow each other's image processors, so there the user may know better. */
  private def mayOverrule(asked: DetectorForm, shown: DetectorForm): Boolean =
    asked.name == shown.name || Seq(asked, shown).forall(_.isInstanceOf[QueryForm])

  /** The form that the user names or the model `shows`, which must agree. Shapes alone prove none. */
  def of(
      outputs: Seq[Shape],
      names: Seq[String],
      asked: Option[String],
      shows: Option[DetectorForm],
      model: String
  ): DetectorForm = {
    def refuse(reason: String): Nothing = throw new IllegalArgumentException(reason)
    def fitting(form: DetectorForm) = form.fitsNamed(outputs, names)
    val shown = shows.filter(fitting)
    asked.flatMap(named) match {
      case Some(form) if fitting(form) =>
        for (other <- shown if !mayOverrule(form, other))
          refuse(s"withForm (--form) cannot apply: the model $model is of the form ${other.name}")
        form
      case Some(form) =>
        refuse(
          s"withForm (--form) cannot apply: ${form.name} is ${form.outline}, " +
            s"but the outputs of the model $model are ${outputs.mkString(", ")}"
        )
      case None =>
        shown.getOrElse {
          val likely = All.filter(fitting).map(form => s"the name ${form.name} if they are ${form.outline}")
          if (likely.isEmpty)
            refuse(
              s"the model $model is not a detector: its outputs of ${outputs.mkString(", ")} are in none of the " +
                s"forms ${Names.mkString(", ")}"
            )
          refuse(
            s"the model $model does not show what its outputs of ${outputs.mkString(", ")} hold. " +
              s"Give withForm (--form) ${likely.mkString("; ")}"
          )
        }
    }
  }
}
