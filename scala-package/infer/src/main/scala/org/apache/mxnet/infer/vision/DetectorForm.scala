package org.apache.mxnet.infer.vision

import org.apache.mxnet.{NDArray, Shape}

/** One of the two ways in which detectors report what they found. */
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

  protected def read(outputs: IndexedSeq[NDArray], input: Size): DetectorForm.Table
}

private[infer] object DetectorForm {
  val Names: Seq[String] = Seq(Rows, Gluon).map(_.name)

  trait Table {
    def isUsed(index: Int): Boolean

    def row(index: Int): Array[Float]
  }

  /** One output of (batch, rows, 6 or more), with corners as fractions: MXNet's SSD, and DETR. */
  private object Rows extends DetectorForm("rows") {
    protected def read(outputs: IndexedSeq[NDArray], input: Size): Table = new Table {
      private val values = outputs.head.toArray
      private val columns = outputs.head.shape(2)

      def isUsed(index: Int): Boolean = values(index * columns) >= 0

      def row(index: Int): Array[Float] = values.slice(index * columns, (index + 1) * columns)
    }
  }

  /** GluonCV's ids, scores and boxes, with corners in pixels of the input. */
  private object Gluon extends DetectorForm("gluon") {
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

  /** Refuses a model whose outputs are in neither form. */
  def of(outputs: Seq[Shape], model: String): DetectorForm = {
    def isColumn(shape: Seq[Int], boxes: Seq[Int]) = shape == boxes.take(2) || shape == boxes.take(2) :+ 1
    outputs.map(_.toVector: Seq[Int]) match {
      case Seq(ids, scores, boxes @ Seq(_, _, 4), _*) if isColumn(ids, boxes) && isColumn(scores, boxes) =>
        Gluon
      case Seq(Seq(_, _, columns), _*) if columns >= 6 => Rows
      case _ =>
        throw new IllegalArgumentException(
          s"the model $model is not a detector: its outputs are ${outputs.mkString(", ")}, but a detector " +
            "gives (batch, rows, 6), or else ids, scores and boxes of (batch, rows, 4)"
        )
    }
  }
}
