package org.apache.mxnet.infer.vision

import org.apache.mxnet.{DType, MXNetError, NDArray}

/**
 * The outputs of torchvision's detectors, for one photo.
 *
 * Its models differ in the order of scores and labels, and an export names them by position. So their types decide.
 */
private[infer] object TorchvisionForm extends DetectorForm("torchvision") {
  val OutputNames: Seq[String] = Seq("boxes", "labels", "scores")

  private val WholeTypes = Set(DType.Int64, DType.Int32)

  def outline: String = "torchvision's boxes of (rows, 4), with corners in pixels, then its scores and labels"

  override def order(names: Seq[String]): Seq[Int] =
    Some(OutputNames.map(names.indexOf(_))).filterNot(_.contains(-1)).getOrElse(names.indices)

  /** An exporter may lose track of the boxes' last extent. */
  def fits(outputs: Seq[Seq[Int]]): Boolean = outputs match {
    case Seq(Seq(_, 4 | -1), Seq(_), Seq(_), _*) => true
    case _ => false
  }

  def found(outputs: IndexedSeq[NDArray], input: Size, threshold: Float): Vector[Array[Float]] =
    outputs.slice(1, 3).partition(output => WholeTypes(output.dtype)) match {
      case (Seq(labels), Seq(scores)) if labels.size == scores.size && outputs.head.size == 4 * scores.size =>
        val (boxes, classIds, values) = (outputs.head.toArray, labels.toArray, scores.toArray)
        Vector.tabulate(values.length) { row =>
          DetectorForm.inFractions(input)(
            Array(classIds(row), values(row)) ++ boxes.slice(4 * row, 4 * row + 4)
          )
        }
      case _ =>
        val actual = outputs.take(3).map(output => s"${output.dtype} of ${output.shape}").mkString(", ")
        throw new MXNetError(s"the outputs $actual are not $outline, which are whole numbers")
    }
}
