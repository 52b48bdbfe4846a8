package org.apache.mxnet.internal.jni

/** src/jni/symbol.rs. Attributes cross as keys and values by turns. */
private[mxnet] object SymbolNatives {
  @native def variable(name: String, attrs: Array[String]): Long

  /** `keys` names the inputs, or is null if they go by position. */
  @native def compose(
      operator: String,
      name: String,
      settings: Array[String],
      annotations: Array[String],
      keys: Array[String],
      inputs: Array[Long]
  ): Long
  @native def substitute(
      symbol: Long,
      name: String,
      variables: Array[String],
      replacements: Array[Long]
  ): Long
  @native def group(symbols: Array[Long]): Long
  @native def output(symbol: Long, index: Int): Long
  @native def internals(symbol: Long): Long

  @native def arguments(symbol: Long): Array[String]
  @native def auxiliaryStates(symbol: Long): Array[String]
  @native def outputs(symbol: Long): Array[String]
  @native def neededVariables(symbol: Long): Array[String]
  @native def attributes(symbol: Long): Array[String]

  /** A node's name, a key and a value, by turns. */
  @native def allAttributes(symbol: Long): Array[String]
  @native def describe(symbol: Long): String

  /** For the arguments, outputs and auxiliary states in turn; `Array(-1)` where a shape is not fully known. */
  @native def inferShapes(
      symbol: Long,
      names: Array[String],
      shapes: Array[Array[Long]],
      numpy: Boolean
  ): Array[Array[Long]]

  /** In the order of `inferShapes`; a type that nothing decides is float32 if `completes`, or else -1. */
  @native def inferTypes(symbol: Long, names: Array[String], ids: Array[Int], completes: Boolean): Array[Int]

  @native def toJson(symbol: Long): String
  @native def fromJson(json: String): Long
  @native def load(path: String): Long
  @native def save(symbol: Long, path: String): Unit

  /** The attributes of an operator's typed function, in order. */
  @native def attributeNames(operator: String): Array[String]

  /** The inputs that an operator takes under these attributes. */
  @native def inputNames(operator: String, attrs: Array[String]): Array[String]
}

/** src/jni/executor.rs. */
private[mxnet] object ExecutorNatives {
  @native def bind(
      symbol: Long,
      args: Array[Long],
      aux: Array[Long],
      requests: Array[Int],
      checksGradients: Boolean,
      numpy: Boolean,
      gpu: Int
  ): Long
  @native def symbol(executor: Long): Long
  @native def outputs(executor: Long): Array[Long]

  /** Returns the indices of the outputs that changed shape, and so are new arrays. */
  @native def forward(executor: Long, isTrain: Boolean): Array[Int]

  /** An array for each request but the null ones. The executor keeps them. */
  @native def setGradients(executor: Long, gradients: Array[Long]): Unit

  /** An output without a gradient has the handle 0. */
  @native def backward(executor: Long, outGrads: Array[Long]): Unit
  @native def setMonitored(executor: Long, isMonitored: Boolean): Unit

  /** The names of the arrays that `nextReport` has left to give from the last pass. */
  @native def reportNames(executor: Long): Array[String]
  @native def nextReport(executor: Long): Long

  /** A second handle to the same array. */
  @native def share(array: Long): Long
}

private[mxnet] object CustomNatives {

  /** `bridge` is a `CustomBridge`. */
  @native def register(name: String, bridge: AnyRef): Unit
}
