package org.apache.mxnet.internal.symbols

import org.apache.mxnet.{CustomOp, CustomOpProp, DType, NDArray, ResourceScope, Shape}

/** What the engine calls, by name, for a custom operator. `keywords` are a node's attributes: keys and values by turns. */
private[mxnet] final class CustomBridge(prop: CustomOpProp) {

  /** Those of the arguments, the outputs and the auxiliary states. */
  def names(keywords: Array[String]): Array[Array[String]] = forNode(keywords) {
    Array(prop.listArguments(), prop.listOutputs(), prop.listAuxiliaryStates())
      .map(Option(_).getOrElse(Array.empty[String]))
  }

  def isLoss(keywords: Array[String]): Boolean = forNode(keywords) {
    val (outputs, arguments) = (prop.listOutputs().length, prop.listArguments().length)
    val (outGrad, data) = Array.range(0, 2 * outputs + arguments).splitAt(outputs)
    !prop
      .declareBackwardDependency(outGrad, data.take(arguments), data.drop(arguments))
      .exists(outGrad.contains)
  }

  def shapes(keywords: Array[String], arguments: Array[Array[Long]]): Array[Array[Long]] =
    forNode(keywords)(joined(prop.inferShape(arguments.map(Shape.fromLongs))).map(_.toLongs).toArray)

  def dtypes(keywords: Array[String], arguments: Array[Int]): Array[Int] =
    forNode(keywords)(joined(prop.inferType(arguments.map(DType(_)))).map(_.id).toArray)

  def create(keywords: Array[String], shapes: Array[Array[Long]], dtypes: Array[Int]): AnyRef =
    forNode(keywords) {
      val operator = prop.createOperator("cpu", shapes.map(_.map(Math.toIntExact)), dtypes)
      require(operator != null, "createOperator has returned null")
      new Kernel(operator, keywords, shapes.length, prop.listOutputs().length)
    }

  /** All nodes share `prop`. What the program's code makes must outlive the scope that its caller happens to be in. */
  private def forNode[A](keywords: Array[String])(body: => A): A = prop.synchronized {
    prop.init(keywords.grouped(2).map(pair => pair(0) -> pair(1)).toMap)
    ResourceScope.detached(body)
  }

  private def joined[A](parts: (Array[A], Array[A], Array[A])): Vector[A] =
    Vector(parts._1, parts._2, parts._3).filter(_ != null).flatMap(_.toVector)

  final class Kernel(operator: CustomOp, keywords: Array[String], arguments: Int, outputs: Int) {
    private var forwardArrays = Array.empty[NDArray]
    private var backwardArrays = Array.empty[NDArray]

    def forward(isTrain: Boolean, handles: Array[Long]): Unit = forNode(keywords) {
      forwardArrays = replaced(forwardArrays, handles)
      val (inData, rest) = forwardArrays.splitAt(arguments)
      operator.forward(isTrain, Array.fill(outputs)("write"), inData, rest.take(outputs), rest.drop(outputs))
    }

    def backward(wanted: Array[Int], handles: Array[Long]): Unit = forNode(keywords) {
      backwardArrays = replaced(backwardArrays, handles)
      val ends = Array(outputs, arguments, outputs, arguments, handles.length).scanLeft(0)(_ + _)
      def part(index: Int): Array[NDArray] = backwardArrays.slice(ends(index), ends(index + 1))
      val req = wanted.map(isWanted => if (isWanted == 0) "null" else "write")
      operator.backward(req, part(0), part(1), part(2), part(3), part(4))
    }

    private def replaced(former: Array[NDArray], handles: Array[Long]): Array[NDArray] = {
      former.foreach(_.dispose())
      NDArray.wrapAll(handles).toArray
    }
  }
}
