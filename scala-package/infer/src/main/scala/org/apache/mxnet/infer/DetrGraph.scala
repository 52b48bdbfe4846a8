package org.apache.mxnet.infer

import org.apache.mxnet.{Shape, Symbol}

/**
 * DETR (Carion and others, 2020) from ordinary operators, for any batch size and any photo shape.
 * Variables are named as the tensors in the Hub's `model.safetensors` are.
 */
private[infer] final class DetrGraph(config: DetrConfig) {
  import DetrGraph._

  /** Takes `data`, normalised NCHW, and gives (batch, queries, 6): class, score and corners as fractions. */
  def build(): Symbol = {
    val features = op("Convolution", "model.input_projection")(
      backbone(Symbol.Variable("data")) +: weightAndBias("model.input_projection"): _*
    )("kernel" -> Shape(1, 1), "num_filter" -> config.width)
    val positions = sinePositions(features)
    val tokens = reshape(transpose(features, 0, 2, 3, 1), Keep, MergeTwo, Keep)
    rows(decode(encode(tokens, positions), positions))
  }

  private def backbone(photo: Symbol): Symbol = {
    val root = "model.backbone.conv_encoder.model"
    val stem = relu(convolve(photo, s"$root.conv1", s"$root.bn1", filters = 64, kernel = 7, stride = 2))
    val pooled = op("Pooling")(stem)(
      "pool_type" -> "max",
      "kernel" -> Shape(3, 3),
      "stride" -> Shape(2, 2),
      "pad" -> Shape(1, 1)
    )
    val blocks =
      for ((count, stage) <- config.blocksPerStage.zipWithIndex; block <- 0 until count)
        yield (stage, block)
    blocks.foldLeft(pooled) { case (x, (stage, block)) =>
      val stride = if (stage > 0 && block == 0) 2 else 1
      bottleneck(x, s"$root.layer${stage + 1}.$block", 64 << stage, stride, widens = block == 0)
    }
  }

  private def bottleneck(x: Symbol, name: String, filters: Int, stride: Int, widens: Boolean): Symbol = {
    val narrowed = relu(convolve(x, s"$name.conv1", s"$name.bn1", filters, kernel = 1, stride = 1))
    val mixed = relu(convolve(narrowed, s"$name.conv2", s"$name.bn2", filters, kernel = 3, stride))
    val widened = convolve(mixed, s"$name.conv3", s"$name.bn3", 4 * filters, kernel = 1, stride = 1)
    val shortcut =
      if (widens) convolve(x, s"$name.downsample.0", s"$name.downsample.1", 4 * filters, kernel = 1, stride)
      else x
    relu(widened + shortcut)
  }

  /** A convolution that keeps the size at stride 1, and its frozen batch normalisation. */
  private def convolve(x: Symbol, name: String, norm: String, filters: Int, kernel: Int, stride: Int) = {
    val convolved = op("Convolution", name)(x, Symbol.Variable(s"$name.weight"))(
      "kernel" -> Shape(kernel, kernel),
      "stride" -> Shape(stride, stride),
      "pad" -> Shape(kernel / 2, kernel / 2),
      "num_filter" -> filters,
      "no_bias" -> true
    )
    val statistics = Seq("running_mean", "running_var").map(part => Symbol.Variable(s"$norm.$part"))
    op("BatchNorm", norm)((convolved +: weightAndBias(norm)) ++ statistics: _*)(
      "eps" -> 1e-5,
      "fix_gamma" -> false,
      "use_global_stats" -> true
    )
  }

  /** (1, rows * columns, width): sines and cosines of each cell's row, then of its column. */
  private def sinePositions(features: Symbol): Symbol = {
    val waves = config.width / 4
    val exponents = op("_arange")()("start" -> 0, "stop" -> waves)
    val frequencies = op("exp")(exponents * (-math.log(10000) / waves))()
    def along(axis: Int): Symbol = {
      val cells = op("_contrib_arange_like")(features)("axis" -> axis, "start" -> 1)
      val turns = op("broadcast_div")(cells, op("max")(cells)("keepdims" -> true) + 1e-6)()
      val angles =
        op("broadcast_mul")(reshape(turns * (2 * math.Pi), Infer, 1), reshape(frequencies, 1, Infer))()
      op("stack")(op("sin")(angles)(), op("cos")(angles)())("axis" -> 2, "num_args" -> 2)
    }
    val byRow = reshape(along(2), Infer, 1, 2 * waves)
    val byColumn = reshape(along(3), 1, Infer, 2 * waves)
    val grid = concat(add(byRow, zerosLike(byColumn)), add(zerosLike(byRow), byColumn))
    reshape(grid, 1, Infer, config.width)
  }

  private def encode(tokens: Symbol, positions: Symbol): Symbol =
    (0 until config.encoder.layers).foldLeft(tokens) { (x, layer) =>
      val name = s"model.encoder.layers.$layer"
      val placed = add(x, positions)
      feedForward(
        attend(x, s"$name.self_attn", config.encoder.heads)(placed, placed, x),
        name,
        config.encoder
      )
    }

  private def decode(memory: Symbol, positions: Symbol): Symbol = {
    val embeddings = Symbol.Variable(
      "model.query_position_embeddings.weight",
      shape = Shape(config.queries, config.width)
    )
    val queries = reshape(embeddings, 1, config.queries, config.width)
    val placedMemory = add(memory, positions)
    val blank = zerosLike(add(slice(memory, axis = 1, 0, 1), queries))
    val decoded = (0 until config.decoder.layers).foldLeft(blank) { (x, layer) =>
      val name = s"model.decoder.layers.$layer"
      val heads = config.decoder.heads
      val placed = add(x, queries)
      val conferred = attend(x, s"$name.self_attn", heads)(placed, placed, x)
      val looked =
        attend(conferred, s"$name.encoder_attn", heads)(add(conferred, queries), placedMemory, memory)
      feedForward(looked, name, config.decoder)
    }
    layerNorm(decoded, "model.decoder.layernorm")
  }

  /** Multi-head attention, added to `x` and normalised. */
  private def attend(x: Symbol, name: String, heads: Int)(queries: Symbol, keys: Symbol, values: Symbol) = {
    def byHead(tokens: Symbol, projection: String): Symbol = {
      val split = reshape(dense(tokens, s"$name.$projection", config.width), Keep, Keep, heads, Infer)
      reshape(transpose(split, 0, 2, 1, 3), MergeTwo, Keep, Keep)
    }
    val scaled = byHead(queries, "q_proj") * math.pow(config.width.toDouble / heads, -0.5)
    val scores = op("batch_dot", s"$name.scores")(scaled, byHead(keys, "k_proj"))("transpose_b" -> true)
    val weights = op("softmax", s"$name.weights")(scores)("axis" -> -1)
    val mixed = op("batch_dot", s"$name.mix")(weights, byHead(values, "v_proj"))()
    val heard = transpose(reshape(mixed, SplitInTwo, Infer, heads, Keep, Keep), 0, 2, 1, 3)
    layerNorm(
      dense(reshape(heard, Keep, Keep, MergeTwo), s"$name.out_proj", config.width) + x,
      s"${name}_layer_norm"
    )
  }

  private def feedForward(x: Symbol, name: String, stack: DetrConfig.Stack): Symbol = {
    val hidden = relu(dense(x, s"$name.fc1", stack.hiddenWidth))
    layerNorm(dense(hidden, s"$name.fc2", config.width) + x, s"$name.final_layer_norm")
  }

  private def rows(decoded: Symbol): Symbol = {
    val classes = config.labels.size
    // The last logit means "no object": it takes its share of the softmax and is then dropped.
    val shares = op("softmax")(dense(decoded, "class_labels_classifier", classes + 1))("axis" -> -1)
    val scores = slice(shares, axis = 2, 0, classes)
    def best(reduction: String) = op(reduction)(scores)("axis" -> 2, "keepdims" -> true)

    val hidden =
      (0 to 1).foldLeft(decoded)((x, i) => relu(dense(x, s"bbox_predictor.layers.$i", config.width)))
    val box = op("sigmoid")(dense(hidden, "bbox_predictor.layers.2", 4))()
    val centre = slice(box, axis = 2, 0, 2)
    val halfSize = slice(box, axis = 2, 2, 4) * 0.5
    concat(best("argmax"), best("max"), centre - halfSize, centre + halfSize)
  }
}

private object DetrGraph {

  // The special extents of Reshape.
  private val Keep = 0
  private val Infer = -1
  private val MergeTwo = -3
  private val SplitInTwo = -4

  private def op(operator: String, name: String = null)(inputs: Symbol*)(attrs: (String, Any)*): Symbol =
    Symbol.createFromListedSymbols(operator, name)(
      inputs.toArray,
      attrs.map { case (key, value) => key -> value.toString }.toMap
    )

  private def weightAndBias(name: String): Seq[Symbol] =
    Seq(Symbol.Variable(s"$name.weight"), Symbol.Variable(s"$name.bias"))

  private def dense(x: Symbol, name: String, width: Int): Symbol =
    op("FullyConnected", name)(x +: weightAndBias(name): _*)("num_hidden" -> width, "flatten" -> false)

  private def layerNorm(x: Symbol, name: String): Symbol =
    op("LayerNorm", name)(x +: weightAndBias(name): _*)("eps" -> 1e-5)

  private def relu(x: Symbol): Symbol = op("Activation")(x)("act_type" -> "relu")

  private def add(a: Symbol, b: Symbol): Symbol = op("broadcast_add")(a, b)()

  private def zerosLike(x: Symbol): Symbol = op("zeros_like")(x)()

  private def concat(parts: Symbol*): Symbol = op("Concat")(parts: _*)("dim" -> 2, "num_args" -> parts.size)

  private def reshape(x: Symbol, extents: Int*): Symbol =
    op("Reshape")(x)("shape" -> extents.mkString("(", ",", ")"))

  private def transpose(x: Symbol, axes: Int*): Symbol = op("transpose")(x)("axes" -> Shape(axes: _*))

  private def slice(x: Symbol, axis: Int, begin: Int, end: Int): Symbol =
    op("slice_axis")(x)("axis" -> axis, "begin" -> begin, "end" -> end)
}
