package org.apache.mxnet.infer.vision

import scala.collection.mutable

import org.apache.mxnet.{MXNetError, NDArray}

/** The outputs of Ultralytics' exports. Boxes are in pixels of the input. */
private[infer] object YoloForm {

  /** A box and class scores for every anchor. The limits are those that its makers predict with. */
  object Raw extends DetectorForm("yolo") {
    private val MaxOverlap = 0.7f
    private val MaxCandidates = 30000
    private val MaxObjects = 300

    def outline: String = "YOLO's raw (batch, 4 + classes, anchors), with centres and sizes in pixels"

    def fits(outputs: Seq[Seq[Int]]): Boolean = outputs match {
      case Seq(Seq(_, values, _)) => values > 4
      case _ => false
    }

    override def classes(outputs: Seq[Seq[Int]]): Option[Long] = Some(outputs.head(1) - 4L)

    def found(outputs: IndexedSeq[NDArray], input: Size, threshold: Float): Vector[Array[Float]] =
      foundAmong(outputs, input, threshold, _ => true)

    /** As in Ultralytics, other classes take no place within the limits. */
    override def foundAmong(
        outputs: IndexedSeq[NDArray],
        input: Size,
        threshold: Float,
        wanted: Int => Boolean
    ): Vector[Array[Float]] = {
      val (values, anchors) = (outputs.head.toArray, outputs.head.shape(2))
      val (scores, classIds) = (values.slice(4 * anchors, 5 * anchors), new Array[Int](anchors))
      for (classId <- 1 until outputs.head.shape(1) - 4) {
        // A plain loop, since it runs over every score of every anchor.
        var anchor = 0
        while (anchor < anchors) {
          val score = values((4 + classId) * anchors + anchor)
          if (score > scores(anchor) || java.lang.Float.isNaN(score)) {
            scores(anchor) = score
            classIds(anchor) = classId
          }
          anchor += 1
        }
      }
      def passes(anchor: Int) =
        java.lang.Float.isNaN(scores(anchor)) || scores(anchor) >= threshold && wanted(classIds(anchor))
      val candidates = Vector.range(0, anchors).filter(passes).map { anchor =>
        DetectorForm.centred(classIds(anchor), scores(anchor), side => values(side * anchors + anchor))
      }
      suppressed(DetectorForm.bestFirst(candidates)(_(1)).take(MaxCandidates))
        .map(DetectorForm.inFractions(input))
    }

    /** Drops each row that overlaps a better one of its class. */
    private def suppressed(rows: Vector[Array[Float]]): Vector[Array[Float]] = {
      val kept = mutable.ArrayBuffer.empty[Array[Float]]
      for (row <- rows)
        if (
          kept.size < MaxObjects && !kept
            .exists(better => better(0) == row(0) && overlap(better, row) > MaxOverlap)
        )
          kept += row
      kept.toVector
    }

    /** Intersection over union. */
    private def overlap(a: Array[Float], b: Array[Float]): Float = {
      def area(row: Array[Float]) = (row(4) - row(2)) * (row(5) - row(3))
      def shared(axis: Int) = math.max(0f, math.min(a(axis + 2), b(axis + 2)) - math.max(a(axis), b(axis)))
      val both = shared(2) * shared(3)
      both / (area(a) + area(b) - both)
    }
  }

  /** An export with NMS, which pads with rows of zeros, or with an end-to-end head. */
  object Rows extends DetectorForm("yolo-rows") {
    def outline: String = "YOLO's (batch, rows, 6): corners in pixels, score and class"

    def fits(outputs: Seq[Seq[Int]]): Boolean = outputs match {
      case Seq(Seq(_, _, 6)) => true
      case _ => false
    }

    def found(outputs: IndexedSeq[NDArray], input: Size, threshold: Float): Vector[Array[Float]] =
      outputs.head.toArray.grouped(6).filter(_.exists(_ != 0)).toVector.map { row =>
        DetectorForm.inFractions(input)(Array(row(5), row(4), row(0), row(1), row(2), row(3)))
      }

    override def confirm(rows: Seq[Array[Float]], model: String): Unit =
      for (row <- rows.find(row => row(0) < 0 || row(0) % 1 != 0))
        throw new MXNetError(s"the model $model gave ${row(0)} as a class, so its output is not $outline")
  }
}
