package org.apache.mxnet.infer.loading

import org.apache.mxnet.{DType, DataDesc, NativeResource, Shape}
import org.apache.mxnet.internal.jni.{ModelNatives, Native}
import org.apache.mxnet.internal.memory.{Ledger, NativeResourceRef}

/** The named tensors of a params or safetensors file. A [[ModelFile]] uses them up. */
private[mxnet] final class Weights(newHandle: Long) extends NativeResource {
  private[mxnet] val ref: NativeResourceRef = Ledger.register(this, newHandle, "Weights")
}

/**
 * A model of any format that has been read, and joins the current scope. Opening it uses its weights up.
 *
 * In a description, an extent that the file leaves free is -1, and a shape of unknown rank is `Shape()`.
 */
private[mxnet] final class ModelFile(newHandle: Long) extends NativeResource {
  private[mxnet] val ref: NativeResourceRef = Ledger.register(this, newHandle, "Model file")

  /** A checkpoint's are the variables that its weights lack, and are float32 unless they say otherwise. */
  def inputs: Vector[DataDesc] = ports("inputs", DType.Float32)

  def outputs: Vector[DataDesc] = ports("outputs", DType.Unknown)

  /** All that can be asked for as an output. */
  def layers: Vector[String] = facts("layers")

  /** ONNX's `metadata_props`. */
  def metadata: Map[String, String] = facts("metadata").grouped(2).map(pair => pair(0) -> pair(1)).toMap

  /** The files that hold an ONNX model's weights, from its folder. */
  def externalFiles: Vector[String] = facts("external")

  /** The input of a model that has one. Any other is then reported as missing. */
  def dataInput: String = {
    val names = inputs.map(_.name)
    names.find(_ == "data").orElse(names.headOption).getOrElse {
      throw new IllegalArgumentException("the model has no input: its weights hold all its variables")
    }
  }

  /** See `ModelNatives.surveyFile`. */
  def survey: String = Native.call(ModelNatives.surveyFile(handle))

  private def facts(question: String) = Native.call(ModelNatives.fileFacts(handle, question)).toVector

  private def ports(question: String, unstated: DType.DType) =
    facts(question).grouped(3).toVector.map { port =>
      val extents = "[0-9]+|[?]".r
        .findAllIn(port(2))
        .map(text => if (text == "?") -1 else BigInt(text).min(Int.MaxValue).toInt)
      DataDesc(port(0), Shape(extents.toVector: _*), if (port(1).isEmpty) unstated else DType(port(1).toInt))
    }
}
