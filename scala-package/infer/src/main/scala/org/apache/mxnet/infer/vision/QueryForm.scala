package org.apache.mxnet.infer.vision

import org.apache.mxnet.NDArray

/** The DETR families give class logits and a box for each of a fixed number of queries. */
private[infer] sealed abstract class QueryForm(name: String) extends DetectorForm(name) {
  override def order(names: Seq[String]): Seq[Int] =
    Some(Seq("logits", "pred_boxes").map(names.indexOf(_))).filterNot(_.contains(-1)).getOrElse(names.indices)

  final def fits(outputs: Seq[Seq[Int]]): Boolean = outputs match {
    case Seq(Seq(batch, queries, _), boxes, _*) =>
      classes(outputs).forall(_ > 0) && boxes == Seq(batch, queries, 4)
    case _ => false
  }

  final def found(outputs: IndexedSeq[NDArray], input: Size, threshold: Float): Vector[Array[Float]] = {
    val boxes = outputs(1).toArray
    picks(outputs(0).toArray.grouped(outputs(0).shape(2)).toVector, threshold).map { pick =>
      DetectorForm.centred(pick.classId, pick.score, side => boxes(4 * pick.query + side))
    }
  }

  /** @param logits of each query */
  protected def picks(logits: Vector[Array[Float]], threshold: Float): Vector[QueryForm.Pick]
}

private[infer] object QueryForm {
  final case class Pick(query: Int, classId: Int, score: Float)

  private val Boxes = "centres and sizes of (batch, queries, 4) as fractions"

  object Detr extends QueryForm("detr") {
    def outline: String = s"DETR's logits of (batch, queries, classes + 1), and $Boxes"

    override def classes(outputs: Seq[Seq[Int]]): Option[Long] = Some(outputs.head.last - 1L).filter(_ >= 0)

    protected def picks(logits: Vector[Array[Float]], threshold: Float): Vector[Pick] =
      logits.map(ClassScores.Softmax).zipWithIndex.map { case (scores, query) =>
        // The last logit means "no object": it takes its share of the softmax and is then dropped.
        val best =
          scores.indices.init.reduce((first, other) => if (scores(other) > scores(first)) other else first)
        Pick(query, best, scores(best))
      }
  }

  /** Each class of each query has a score of its own. The best `limit` count, or else one for each query. */
  sealed abstract class Independent(name: String, family: String, limit: Option[Int])
      extends QueryForm(name) {
    def outline: String = s"$family's logits of (batch, queries, classes), and $Boxes"

    override def classes(outputs: Seq[Seq[Int]]): Option[Long] = Some(outputs.head.last.toLong).filter(_ >= 0)

    protected def picks(logits: Vector[Array[Float]], threshold: Float): Vector[Pick] = {
      val passing = logits.map(ClassScores.Sigmoid).zipWithIndex.flatMap { case (scores, query) =>
        scores.indices.filterNot(scores(_) < threshold).map(id => Pick(query, id, scores(id)))
      }
      DetectorForm.bestFirst(passing)(_.score).take(limit.getOrElse(logits.size))
    }
  }

  object RtDetr extends Independent("rt-detr", "RT-DETR", None)

  object DeformableDetr extends Independent("deformable-detr", "Deformable or Conditional DETR", Some(100))
}
