package org.apache.mxnet.infer

import java.awt.Color

import org.apache.mxnet.{MXNetError, NDArray, Shape, Symbol}
import org.apache.mxnet.infer.TestModels._
import org.apache.mxnet.internal.closing

/** What is read from a graph, and what is asked of the user because the graph does not show it. */
class GraphEvidenceSuite extends InferSpec {
  private val teal = Photo.image(flat(new Color(0, 2, 1)))
  private def data = Symbol.Variable("data")
  private def stored(name: String) = Symbol.Variable(name)

  private def model(graph: => Symbol, weights: => Map[String, NDArray] = Map.empty) =
    save(tempDir(), Nil)(graph -> weights)

  private def scores(prefix: String, options: ModelOptions): Seq[Float] =
    closing(PhotoClassifier.open(prefix, options.withTopK(Int.MaxValue)))(
      _.classify(teal).sortBy(_.classId).map(_.score)
    )

  private def reshape(x: Symbol, shape: String) = op("Reshape", x)("shape" -> shape)
  private def slice(x: Symbol, axis: Int, begin: Int, end: Int) =
    op("slice_axis", x)("axis" -> axis, "begin" -> begin, "end" -> end)
  private def dense(x: Symbol) = op("FullyConnected", x, stored("w"))("num_hidden" -> 2, "no_bias" -> true)
  private def summing(count: Int) = Map("w" -> NDArray.ones(2, count))
  private def pooled(x: Symbol) =
    op("Pooling", x)("kernel" -> "(2,2)", "stride" -> "(2,2)", "pool_type" -> "max")
  private def means(x: Symbol) = op("mean", x)("axis" -> "(2,3)")

  private val unscored = rawPixels.withSoftmax(false)

  test("a size is declared, follows from a stored photo, or is the one square that the weights fit") {
    val declared = model(op("Flatten", Symbol.Variable("data", shape = Shape(0, 2, 5, 3)))())
    assertEquals(scores(declared, unscored), Seq.fill(10)(Seq(0f, 2f, 1f)).flatten)
    val lessMean = model(op("Flatten", data - stored("mean"))(), Map("mean" -> NDArray.ones(1, 3, 2, 5)))
    assertEquals(scores(lessMean, defaults.withSoftmax(false)), Seq(-1f, 1f, 0f).flatMap(Seq.fill(10)(_)))
    assertEquals(scores(model(dense(data), summing(3 * 25)), unscored), Seq(75f, 75f))
    // The grey of (0, 2, 1) is 1.
    assertEquals(scores(model(dense(data), summing(49)), unscored), Seq(49f, 49f))
    assertEquals(scores(model(dense(reshape(data, "(-1,49)")), summing(49)), unscored), Seq(49f, 49f))
  }

  test("any other size is asked for") {
    val (anySize, twoSizes, noSquare) =
      (model(means(data)), model(dense(pooled(data)), summing(3 * 9)), model(dense(data), summing(3 * 10)))
    for (prefix <- Seq(anySize, noSquare))
      assertRefused[IllegalArgumentException]("withSize (--size)", "224x224")(scores(prefix, unscored))
    assertRefused[IllegalArgumentException]("withSize (--size)", "6x6 to 7x7")(scores(twoSizes, unscored))
    assertEquals(scores(noSquare, unscored.withSize(5, 2)), Seq(30f, 30f))
    assertRefused[IllegalArgumentException]("(--size)", "(--mean)", "(--std)")(scores(anySize, defaults))
  }

  test("a graph for NHWC is not taken for one of three pixels by three") {
    val prefix = model(
      op("mean", op("broadcast_sub", data, stored("c"))())("axis" -> "(1,2)"),
      Map("c" -> array(1, 1, 1, 3)(9, 9, 9))
    )
    assertRefused[IllegalArgumentException]("withSize (--size)")(scores(prefix, defaults))
  }

  private def colours(value: Float) = Map("c" -> NDArray.full(Shape(1, 3, 1, 1), value))
  private def firstStep(name: String, expected: Option[Seq[Float]])(
      step: => Symbol,
      weights: => Map[String, NDArray] = Map.empty
  ): Unit = test(s"$name ${if (expected.isDefined) "takes raw pixels" else "shows no pixel scale"}") {
    val (prefix, options) = (model(means(step), weights), defaults.withSize(2, 2).withSoftmax(false))
    expected match {
      case Some(values) => assertClose(scores(prefix, options), values, 1e-3)
      case None =>
        assertRefused[IllegalArgumentException]("withMean (--mean)", "123.675")(scores(prefix, options))
    }
  }

  firstStep("a lone division", Some(Seq(0, 0.5f, 0.25f)))(data / 4f)
  firstStep("a shift", Some(Seq(-128, -126, -127)))(data - 128f)
  firstStep("a stored mean", Some(Seq(-9, -7, -8)))(op("broadcast_sub", data, stored("c"))(), colours(9))
  firstStep("a stored factor on the left", Some(Seq(0, 1, 0.5f)))(
    op("broadcast_mul", stored("c"), data)(),
    colours(0.5f)
  )
  firstStep("a factor after a cast, a flip and a neutral step", Some(Seq(0.5f, 1, 0)))(
    op("reverse", op("Cast", data)("dtype" -> "float32") * 1f)("axis" -> 1) * 0.5f
  )
  firstStep("a division beside a use of the shape alone", Some(Seq(0, 1, 0.5f))) {
    val photo = data
    photo / 2f + op("zeros_like", photo)()
  }
  firstStep("a BatchNorm", Some(Seq(0, 2, 1)))(
    op("BatchNorm", op("_copy", data)() +: Seq("g", "b", "m", "v").map(stored): _*)("eps" -> 1e-5),
    Seq("g", "b", "m", "v").map(_ -> NDArray.ones(3)).toMap
  )
  firstStep("a pooling before the division", None)(pooled(data) / 255f)
  firstStep("a neutral step", None)(data * 1f + 0f)
  firstStep("a factor that enlarges", None)(data * 2f - 1f)
  firstStep("a mean that is a fraction", None)(
    op("broadcast_sub", data, stored("c"))() / 0.2f,
    colours(0.45f)
  )
  firstStep("a division on only one branch", None) {
    val photo = data
    photo / 255f + op("relu", photo)()
  }

  private val logits = Seq(0f, 2f, 1f)
  private val softmaxed = Seq(0.09003f, 0.66524f, 0.24473f)
  private val sigmoided = Seq(0.5f, 0.8808f, 0.73106f)
  private val onePixel = rawPixels.withSize(1, 1)
  private def softmax(x: Symbol) = op("softmax", x)()

  private val endings = Seq[(String, Symbol => Symbol, Seq[Float])](
    ("logits", x => x, softmaxed),
    ("a log-softmax", op("log_softmax", _)(), softmaxed),
    ("a softmax", softmax, softmaxed),
    ("SoftmaxOutput", op("SoftmaxOutput", _)(), softmaxed),
    ("SoftmaxActivation", op("SoftmaxActivation", _)(), softmaxed),
    ("a reshaped softmax", x => op("BlockGrad", reshape(softmax(x), "(1,3,1,1)"))(), softmaxed),
    ("some of a softmax", x => slice(softmax(x), 1, 1, 3), softmaxed.tail),
    ("a mean of softmaxes", x => (softmax(x) + softmax(x + 1f) + softmax(x + 2f)) / 3f, softmaxed),
    ("the exp of a log-softmax", x => op("exp", op("log_softmax", x)())(), softmaxed),
    (
      "a softmax spelled out",
      { x =>
        val weights = op("exp", x)()
        op("broadcast_div", weights, op("sum", weights)("axis" -> 1, "keepdims" -> true))()
      },
      softmaxed
    ),
    ("a sigmoid", op("sigmoid", _)(), sigmoided),
    ("a sigmoid activation", op("Activation", _)("act_type" -> "sigmoid"), sigmoided),
    ("LogisticRegressionOutput", op("LogisticRegressionOutput", _)(), sigmoided),
    ("logits behind a gate", x => x * op("sigmoid", x * 0f)() * 2f, softmaxed),
    ("a lone logit", slice(_, 1, 1, 2), sigmoided.slice(1, 2)),
    ("a regression beside a softmax", x => Symbol.Group(slice(x, 1, 0, 2), softmax(x)), softmaxed)
  )
  for ((name, ending, expected) <- endings) test(s"a graph that ends in $name gives probabilities") {
    val prefix = model(ending(means(data)))
    for (options <- Seq(onePixel, onePixel.withSoftmax(true)))
      assertClose(scores(prefix, options), expected, 1e-4)
  }

  test("without a softmax the scores are the graph's, and what is no score needs that") {
    assertEquals(scores(model(means(data)), onePixel.withSoftmax(false)), logits)
    val (percent, embedding) =
      (model(softmax(means(data)) * 100f), model(op("L2Normalization", means(data))()))
    assertClose(scores(percent, onePixel.withSoftmax(false)), softmaxed.map(_ * 100), 1e-2)
    for (options <- Seq(onePixel, onePixel.withSoftmax(true)))
      assertRefused[IllegalArgumentException]("multiples", "withSoftmax(false)")(scores(percent, options))
    assertRefused[IllegalArgumentException]("embedding", "withSoftmax(false)")(scores(embedding, onePixel))
  }

  private val box = Box(0.25f, 0.25f, 0.5f, 0.75f)
  private val sized = rawPixels.withSize(40, 20)
  private val found = Vector(Detection("1", 1, 0.75f, box))

  private def detect(prefix: String, options: ModelOptions = sized) =
    closing(Detector.open(prefix, options))(_.detect(teal).toVector)

  /** The stored `name`, as a value that follows from the photo. */
  private def computed(name: String, photo: Symbol = data) =
    op("broadcast_add", reshape(op("sum", photo)() * 0f, "(1,1,1)"), stored(name))()
  private def inFractions = Map("t" -> array(1, 1, 6)(1, 0.75f, 0.25f, 0.25f, 0.5f, 0.75f))
  private def inPixels = Map("t" -> array(1, 1, 6)(1, 0.75f, 10, 5, 20, 15))
  private def suppressed(table: Symbol, settings: (String, Any)*) =
    op("_contrib_box_nms", table)(("id_index" -> 0) +: settings: _*)
  private def threeOutputs(table: Symbol) =
    Symbol.Group(slice(table, -1, 0, 1), slice(table, 2, 1, 2), slice(table, -1, 2, 6))

  private def multiBox(finish: Symbol => Symbol) = model(
    finish(op("_contrib_MultiBoxDetection", computed("p"), stored("offsets"), stored("anchors"))()),
    Map(
      "p" -> array(1, 3, 1)(0.125f, 0.125f, 0.75f),
      "offsets" -> NDArray.zeros(1, 4),
      "anchors" -> array(1, 1, 4)(corners(box): _*)
    )
  )

  test("MultiBoxDetection shows rows and their classes") {
    for (finish <- Seq[Symbol => Symbol](x => x, x => slice(op("BlockGrad", x)(), 1, 0, 1), suppressed(_))) {
      val prefix = multiBox(finish)
      assertEquals(detect(prefix), found)
      for (labels <- Seq(Seq("a"), Seq("background", "a", "b")))
        assertRefused[IllegalArgumentException](
          "2 classes",
          s"names ${labels.size}",
          "withLabels (--labels)"
        )(
          detect(prefix, sized.withLabels(labels))
        )
    }
  }

  test("box_nms shows the order of the columns, and corners that are no fractions are an error") {
    assertEquals(detect(model(suppressed(computed("t")), inFractions)), found)
    assertEquals(detect(model(threeOutputs(slice(suppressed(computed("t")), 1, 0, 1)), inPixels)), found)
    val pixelRows = model(suppressed(computed("t")), inPixels)
    assertRefused[MXNetError]("10.0, 5.0, 20.0, 15.0", "not fractions")(detect(pixelRows))
  }

  test("class numbers that count from 0 show how many classes there are") {
    def numbered(range: (String, Any)*) = model(
      {
        val ids = op("broadcast_add", computed("t") * 0f, reshape(op("_arange")(range: _*), "(1,-1,1)"))()
        threeOutputs(suppressed(ids))
      },
      inPixels
    )
    val labelled = sized.withLabels(Seq("a", "b", "c", "d"))
    for (prefix <- Seq(numbered("start" -> 0, "stop" -> 3), numbered("start" -> 3, "stop" -> "None")))
      assertRefused[IllegalArgumentException]("3 classes", "names 4")(detect(prefix, labelled))
    assertEquals(
      detect(numbered("start" -> 1, "stop" -> 4), labelled).map(_.label).sorted,
      Vector("b", "c", "d")
    )
  }

  test("CenterNet's peaks show GluonCV's form and its classes") {
    val prefix = model(
      {
        val heat = reshape(reshape(computed("heat"), "(1,3,1,2)"), "(0,-1)")
        val peaks = op("topk", heat)("k" -> 1, "ret_typ" -> "both")
        val classes = op(
          "broadcast_div",
          op("Cast", peaks.get(1))("dtype" -> "int64"),
          op("Cast", stored("area"))("dtype" -> "int64")
        )()
        Symbol.Group(op("Cast", classes)("dtype" -> "float32"), peaks.get(0), op("_copy", stored("boxes"))())
      },
      Map(
        "heat" -> array(1, 1, 6)(0, 0, 0, 0.75f, 0, 0),
        "area" -> array(1, 1)(2),
        "boxes" -> array(1, 1, 4)(10, 5, 20, 15)
      )
    )
    assertEquals(detect(prefix), found)
    assertRefused[IllegalArgumentException]("3 classes")(detect(prefix, sized.withLabels(Seq("a", "b"))))
  }

  test("shapes alone show no form, so it takes the user's word") {
    val (rows, three) = (model(computed("t"), inFractions), model(threeOutputs(computed("t")), inPixels))
    val unproven = Seq(
      rows,
      three,
      model(suppressed(computed("t"), "out_format" -> "center"), inFractions),
      model(suppressed(computed("t"), "coord_start" -> 1, "score_index" -> 5), inFractions),
      multiBox(op("reverse", _)("axis" -> 2)),
      multiBox(threeOutputs)
    )
    for (prefix <- unproven) assertRefused[IllegalArgumentException]("withForm (--form)")(detect(prefix))
    assertEquals(detect(rows, sized.withForm("rows")), found)
    assertEquals(detect(three, sized.withForm("gluon")), found)
    assertRefused[IllegalArgumentException]("cannot apply", "(1,1,6)")(detect(rows, sized.withForm("gluon")))
    assertRefused[IllegalArgumentException]("found class 1", "names 1")(
      detect(rows, sized.withForm("rows").withLabels(Seq("a")))
    )
  }
}
