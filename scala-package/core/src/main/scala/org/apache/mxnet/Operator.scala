package org.apache.mxnet

import org.apache.mxnet.DType.DType
import org.apache.mxnet.internal.jni.{CustomNatives, Native}
import org.apache.mxnet.internal.symbols.CustomBridge

/**
 * An operator written in Scala, for one node of one executor. It runs on the thread that calls the executor, and what it
 * throws reaches that caller.
 *
 * Its arrays are on the CPU, and last until the next call of the same method. Arrays that it makes belong to no scope.
 */
abstract class CustomOp {

  /** Fills `outData`, each array as its `req` says. */
  def forward(
      isTrain: Boolean,
      req: Array[String],
      inData: Array[NDArray],
      outData: Array[NDArray],
      aux: Array[NDArray]
  ): Unit

  /** Fills `inGrad`, each array as its `req` says. */
  def backward(
      req: Array[String],
      outGrad: Array[NDArray],
      inData: Array[NDArray],
      outData: Array[NDArray],
      inGrad: Array[NDArray],
      aux: Array[NDArray]
  ): Unit

  /** Writes or adds `src` to `dst`, or does nothing, as `req` says. */
  def assign(dst: NDArray, req: String, src: NDArray): Unit = req match {
    case "write" | "inplace" => dst.set(src)
    case "add" => dst += src
    case _ => require(req == "null", s"req must be null, write, inplace or add, not $req")
  }
}

/**
 * Describes a [[CustomOp]]. Calls of one description and of its operators never overlap.
 *
 * @param needTopGrad whether `backward` reads the gradients of the outputs. Otherwise the operator is a loss
 */
abstract class CustomOpProp(needTopGrad: Boolean = false) {

  /** The attributes of the node that a call is for. */
  protected var kwargs: Map[String, String] = Map.empty

  private[mxnet] def init(attributes: Map[String, String]): Unit = kwargs = attributes

  /**
   * The shapes of the arguments, the outputs and the auxiliary states. That of the first argument is known; another
   * that is not has no axes.
   */
  def inferShape(inShape: Array[Shape]): (Array[Shape], Array[Shape], Array[Shape]) =
    (inShape, Array.fill(listOutputs().length)(inShape(0)), null)

  /** The types of the arguments, the outputs and the auxiliary states. */
  def inferType(inType: Array[DType]): (Array[DType], Array[DType], Array[DType]) = {
    val states = Option(listAuxiliaryStates()).fold(0)(_.length)
    (inType, Array.fill(listOutputs().length)(inType(0)), Array.fill(states)(inType(0)))
  }

  def listOutputs(): Array[String] = Array("output")

  def listArguments(): Array[String] = Array("data")

  /** Null stands for none. */
  def listAuxiliaryStates(): Array[String] = null

  /** Which of these numbered arrays `backward` reads. If none is in `outGrad`, the operator is a loss. */
  def declareBackwardDependency(outGrad: Array[Int], inData: Array[Int], outData: Array[Int]): Array[Int] =
    (if (needTopGrad) outGrad else Array.empty[Int]) ++ inData ++ outData

  /** Makes the operator for arguments of these shapes and type ids. */
  def createOperator(ctx: String, inShapes: Array[Array[Int]], inDtypes: Array[Int]): CustomOp
}

/** The operators that `Symbol.Custom` can run. */
object Operator {

  /** Makes `regName` an `op_type` for the symbols that are composed or loaded from now on. */
  def register(regName: String, opProp: CustomOpProp): Unit = {
    require(opProp != null, "opProp is null")
    Native.call(CustomNatives.register(regName, new CustomBridge(opProp)))
  }
}
