package org.apache.mxnet.infer.vision

import org.apache.mxnet.{MXNetError, NDArray, Shape}

/** A way in which detectors report what they found, by the name that `withForm` takes. */
private[infer] sealed abstract class DetectorForm(val name: String) {

  /**
   * For each photo of the batch, its rows in the model's order, without the padding of class -1.
   * A row is a class, a score and four corners as fractions of `input`, then any columns the model adds.
   */
  final def rows(outputs: IndexedSeq[NDArray], input: Size): Vector[Vector[Array[Float]]] = {
    val shape = outputs.head.shape
    val (batch, rowsPerPhoto) = (shape(0), shape(1))
    if (rowsPerPhoto == 0) Vector.fill(batch)(Vector.empty)
    else {
      val table = read(outputs, input)
      Vector.tabulate(batch) { photo =>
        Iterator
          .range(photo * rowsPerPhoto, (photo + 1) * rowsPerPhoto)
          .filter(table.isUsed)
          .map(table.row)
          .toVector
      }
    }
  }

  /** Refuses kept `rows` which show that the model's outputs are not in this form after all. */
  def confirm(rows: Seq[Array[Float]], model: String): Unit = ()

  /** What the outputs are, in words. */
  protected def outline: String

  protected def fits(outputs: Seq[Seq[Int]]): Boolean

  protected def read(outputs: IndexedSeq[NDArray], input: Size): DetectorForm.Table
}

private[infer] object DetectorForm {
  trait Table {
    def isUsed(index: Int): Boolean

    def row(index: Int): Array[Float]
  }

  sealed abstract class OneTable extends DetectorForm("rows") {
    protected def outline: String =
      "one output of (batch, rows, 6): class, score, xmin, ymin, xmax and ymax, with corners as fractions"

    protected def fits(outputs: Seq[Seq[Int]]): Boolean = outputs.head.size == 3 && outputs.head.last >= 6

    protected def read(outputs: IndexedSeq[NDArray], input: Size): Table = new Table {
      private val values = outputs.head.toArray
      private val columns = outputs.head.shape(2)

      def isUsed(index: Int): Boolean = values(index * columns) >= 0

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

  object Gluon extends DetectorForm("gluon") {
    protected def outline: String =
      "GluonCV's ids, scores and boxes of (batch, rows, 4), with corners in pixels"

    protected def fits(outputs: Seq[Seq[Int]]): Boolean = outputs match {
      case Seq(ids, scores, Seq(batch, rows, 4), _*) =>
        Seq(ids, scores).forall(Set(Seq(batch, rows), Seq(batch, rows, 1)))
      case _ => false
    }

    protected def read(outputs: IndexedSeq[NDArray], input: Size): Table = new Table {
      private val ids = outputs(0).toArray
      private val scores = outputs(1).toArray
      private val boxes = outputs(2).toArray

      def isUsed(index: Int): Boolean = ids(index) >= 0

      def row(index: Int): Array[Float] = {
        def corner(i: Int) = boxes(4 * index + i) / (if (i % 2 == 0) input.width else input.height)
        Array(ids(index), scores(index), corner(0), corner(1), corner(2), corner(3))
      }
    }
  }

  object Detr extends DetectorForm("detr") {
    protected def outline: String =
      "DETR's logits of (batch, queries, classes + 1), and centres and sizes of (batch, queries, 4) as fractions"

    protected def fits(outputs: Seq[Seq[Int]]): Boolean = outputs match {
      case Seq(Seq(batch, queries, logits), boxes, _*) => logits >= 2 && boxes == Seq(batch, queries, 4)
      case _ => false
    }

    protected def read(outputs: IndexedSeq[NDArray], input: Size): Table = new Table {
      private val logits = outputs(0).toArray
      private val boxes = outputs(1).toArray
      private val width = outputs(0).shape(2)

      def isUsed(index: Int): Boolean = true

      def row(index: Int): Array[Float] = {
        // The last logit means "no object": it takes its share of the softmax and is then dropped.
        val scores = ClassScores.Softmax(logits.slice(index * width, (index + 1) * width))
        val best =
          (0 until width - 1).reduce((first, other) => if (scores(other) > scores(first)) other else first)
        def corner(axis: Int, side: Float) = boxes(4 * index + axis) + side * boxes(4 * index + axis + 2)
        Array(
          best.toFloat,
          scores(best),
          corner(0, -0.5f),
          corner(1, -0.5f),
          corner(0, 0.5f),
          corner(1, 0.5f)
        )
      }
    }
  }

  private val All: Seq[DetectorForm] = Seq(Rows, Gluon, Detr)
  val Names: Seq[String] = All.map(_.name)

  def named(name: String): Option[DetectorForm] = All.find(_.name == name)

  /** The form that the outputs' shapes allow, which is all that MXNet's `ObjectDetector` asks. */
  def byShapes(outputs: Seq[Shape], model: String): DetectorForm =
    Seq(Rows, Gluon).find(_.fits(outputs.map(_.toVector))).getOrElse {
      throw new IllegalArgumentException(
        s"the model $model is not a detector: its outputs are ${outputs.mkString(", ")}, but a detector gives " +
          Seq(Rows, Gluon).map(_.outline).mkString(", or else ")
      )
    }

  /** The form that the user names, or else the one that the model `shows`. Shapes alone prove none. */
  def of(
      outputs: Seq[Shape],
      asked: Option[String],
      shows: Option[DetectorForm],
      model: String
  ): DetectorForm = {
    def refuse(reason: String): Nothing = throw new IllegalArgumentException(reason)
    def fitting(form: DetectorForm) = form.fits(outputs.map(_.toVector))
    asked.flatMap(named) match {
      case Some(form) if fitting(form) => form
      case Some(form) =>
        refuse(
          s"withForm (--form) cannot apply: ${form.name} is ${form.outline}, " +
            s"but the outputs of the model $model are ${outputs.mkString(", ")}"
        )
      case None =>
        shows.filter(fitting).getOrElse {
          val likely = byShapes(outputs, model)
          refuse(
            s"the model $model does not show what its outputs of ${outputs.mkString(", ")} hold. " +
              s"Give withForm (--form) the name ${likely.name} if they are ${likely.outline}"
          )
        }
    }
  }
}
