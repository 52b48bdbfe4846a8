package org.apache.mxnet.internal.jni

/** The engine's side of the `infer` package. It lives here because JNI binds to the loader of this jar. */
private[mxnet] object ModelNatives {
  @native def readWeights(file: String, safetensors: Boolean): Long

  @native def parseWeights(bytes: Array[Byte], safetensors: Boolean): Long

  /** Uses the weights up. */
  @native def checkpointFile(symbol: Long, weights: Long): Long

  /** Fails unless a `config.json` names an architecture that the engine builds. */
  @native def checkNetwork(config: Array[Byte]): Unit

  /** Uses the weights up. */
  @native def networkFile(config: Array[Byte], weights: Long): Long

  @native def readOnnx(file: String): Long

  @native def parseOnnx(
      name: String,
      model: Array[Byte],
      externalNames: Array[String],
      external: Array[Array[Byte]]
  ): Long

  /**
   * `inputs` and `outputs` give a name, a dtype's number or nothing, and a shape such as `(?,3)` or `unknown` for each;
   * `metadata` gives keys and values in turn; `layers` and `external` give names.
   */
  @native def fileFacts(file: Long, question: String): Array[String]

  /** As `survey`, for a model that is no checkpoint. It may use the weights up. */
  @native def surveyFile(file: Long): String

  /** Null `outputNames`, a `threads` of 0 and a null `precision` stand for the defaults. */
  @native def open(
      file: Long,
      modelName: String,
      outputNames: Array[String],
      inputNames: Array[String],
      inputTypes: Array[Int],
      threads: Int,
      numpy: Boolean,
      gpu: Int,
      precision: String
  ): Long

  @native def threads(model: Long): Int

  @native def outputShapes(model: Long, inputShapes: Array[Array[Long]]): Array[Array[Long]]

  /** The bytes that one call borrows for its intermediate values. */
  @native def arenaBytes(model: Long, inputShapes: Array[Array[Long]]): Long

  /** What the graph shows of its `input`, the `squares` that fit it, or its `outputs`: keys and values in turn. */
  @native def evidence(model: Long, question: String, inputShapes: Array[Array[Long]]): Array[String]

  @native def run(model: Long, inputs: Array[Long], outputGpu: Int): Array[Long]

  /** A JSON list of `{name, operator, shapes, ms}`. */
  @native def profile(model: Long, inputs: Array[Long]): String

  /** The name, the operator and the shapes of each planned step. */
  @native def plan(model: Long, inputShapes: Array[Array[Long]]): Array[String]

  /** The same for a GPU that need not be there. It uses the weights up. */
  @native def planForAnyGpu(
      file: Long,
      inputNames: Array[String],
      inputTypes: Array[Int],
      inputShapes: Array[Array[Long]],
      numpy: Boolean,
      precision: String
  ): Array[String]

  /** A JSON object that describes a graph, even one with unsupported operators. `weights` may be 0. */
  @native def survey(symbolJson: Array[Byte], weights: Long): String

  /** The path and text of each scalar and list in a JSON object and the objects within it, one after the other. */
  @native def flattenJson(json: Array[Byte]): Array[String]

  /** The upright width and height, from the header. */
  @native def photoSize(encoded: Array[Byte], maxPixels: Long): Array[Int]

  /**
   * Decodes, resizes and normalises a photo into a new array. A `gpu` does all but the decoding, and holds the array.
   *
   * @param rawShape   height, width and channels if `bytes` holds pixels, or null if it holds a file
   * @param placement  the resized photo's width, height, left and top in the tensor and the border's level, or null
   * @param meanAndStd three of each, red first
   * @param area       receives the corners of the part of the tensor that the photo fills, as fractions
   */
  @native def photoTensor(
      bytes: Array[Byte],
      rawShape: Array[Int],
      tensorShape: Array[Long],
      channelsLast: Boolean,
      bgr: Boolean,
      letterbox: Boolean,
      placement: Array[Int],
      filter: String,
      meanAndStd: Array[Float],
      gpu: Int,
      area: Array[Float]
  ): Long
}
