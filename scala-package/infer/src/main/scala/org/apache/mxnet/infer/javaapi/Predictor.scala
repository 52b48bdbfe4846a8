package org.apache.mxnet.infer.javaapi

import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.infer
import org.apache.mxnet.javaapi.{Context, DataDesc, NDArray}

/** Runs a checkpoint on tensors, from Java. One predictor serves any number of threads at once. */
class Predictor private[mxnet] (val predictor: infer.Predictor) extends AutoCloseable {

  /** Opens `PREFIX-symbol.json` and the params file of `epoch`, such as `PREFIX-0000.params`. */
  def this(
      modelPathPrefix: String,
      inputDescriptors: java.lang.Iterable[DataDesc],
      contexts: java.lang.Iterable[Context],
      epoch: Int
  ) = this(
    new infer.Predictor(
      modelPathPrefix,
      JavaForms.descs(inputDescriptors),
      JavaForms.contexts(contexts),
      Some(epoch)
    )
  )

  /** Runs one sample: a flat array for each input, and for each output. */
  def predict(input: Array[Array[Float]]): Array[Array[Float]] = predictor.predict(input.toVector).toArray

  /** Runs one sample of a float64 model. */
  def predict(input: Array[Array[Double]]): Array[Array[Double]] = predictor.predict(input.toVector).toArray

  /** Runs one sample, given as lists. Arrays are faster. */
  def predict(
      input: java.util.List[java.util.List[java.lang.Float]]
  ): java.util.List[java.util.List[java.lang.Float]] = {
    val outputs = predict(input.asScala.map(_.asScala.map(_.floatValue).toArray).toArray)
    JavaForms.listOf(outputs.toVector.map(output => JavaForms.listOf(output.toVector.map(Float.box))))
  }

  /** Runs a batch of any size. The results belong to the caller's `ResourceScope`. */
  def predictWithNDArray(input: java.lang.Iterable[NDArray]): java.util.List[NDArray] =
    JavaForms.listOf(predictor.predictWithNDArray(JavaForms.arrays(input)).map(NDArray.fromNDArray))

  /** Frees the model once the calls under way have ended. */
  def close(): Unit = predictor.close()
}
