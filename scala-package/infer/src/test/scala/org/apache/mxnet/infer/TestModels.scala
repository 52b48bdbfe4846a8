package org.apache.mxnet.infer

import java.awt.{Color, Rectangle}
import java.awt.image.BufferedImage
import java.io.ByteArrayOutputStream
import java.nio.file.{Files, Path}
import javax.imageio.ImageIO

import org.apache.mxnet._

/** Small models whose answers can be worked out by hand. Each is saved in a folder, and its prefix returned. */
object TestModels {
  val Colours = Seq("red", "green", "blue")

  def op(name: String, inputs: Symbol*)(attrs: (String, Any)*): Symbol =
    Symbol.createFromListedSymbols(name)(inputs.toArray, attrs.map { case (k, v) => k -> v.toString }.toMap)

  def array(shape: Int*)(values: Float*): NDArray = NDArray.array(values.toArray, Shape(shape: _*))

  def save(folder: Path, labels: Seq[String], epoch: Int = 0)(
      model: => (Symbol, Map[String, NDArray])
  ): String =
    withTemporaries {
      val (symbol, weights) = model
      val prefix = folder.resolve("model").toString
      symbol.save(s"$prefix-symbol.json")
      NDArray.save(f"$prefix-$epoch%04d.params", weights.map { case (name, value) => s"arg:$name" -> value })
      if (labels.nonEmpty) Files.writeString(folder.resolve("synset.txt"), labels.mkString("", "\n", "\n"))
      prefix
    }

  def linearWeights: Map[String, NDArray] =
    Map("fc_weight" -> array(3, 2)(1, 0, 0, 1, 1, 1), "fc_bias" -> array(3)(0, 0, 10))

  /** Maps (x, y) to (x, y, x + y + 10), and ends in an output that wants a label. */
  def linear(folder: Path, weights: => Map[String, NDArray] = linearWeights, epoch: Int = 0): String =
    save(folder, Seq("x", "y", "sum"), epoch) {
      val variables = Seq("data", "fc_weight", "fc_bias").map(Symbol.Variable(_))
      val scores = op("FullyConnected", variables: _*)("num_hidden" -> 3)
      Symbol.createFromListedSymbols("LinearRegressionOutput", "out")(Array(scores)) -> weights
    }

  def linearInput(batch: Int = 1): IndexedSeq[DataDesc] = Vector(
    DataDesc("data", Shape(batch, 2), layout = "NC")
  )

  def imageInput(shape: Int*): IndexedSeq[DataDesc] =
    Vector(DataDesc("data", Shape(shape: _*), layout = if (shape.last == 3) "NHWC" else "NCHW"))

  private def mixChannels(channels: Int, channelsLast: Boolean, data: Symbol): Symbol = {
    val planes = if (channelsLast) op("transpose", data)("axes" -> "(0,3,1,2)") else data
    op("Convolution", planes, Symbol.Variable("mix"))(
      "kernel" -> "(1,1)",
      "num_filter" -> channels,
      "no_bias" -> true
    )
  }

  /** Its scores are its input in NCHW order, so they show what preprocessing made of a photo. */
  def mirror(folder: Path, channels: Int = 3, channelsLast: Boolean = false, declared: Shape = null): String =
    save(folder, Nil) {
      val identity = Seq.tabulate(channels * channels)(i => if (i % (channels + 1) == 0) 1f else 0f)
      op("Flatten", mixChannels(channels, channelsLast, Symbol.Variable("data", shape = declared)))() ->
        Map("mix" -> array(channels, channels, 1, 1)(identity: _*))
    }

  /** Scores each colour by its mean value. */
  def meanColour(folder: Path, labels: Seq[String] = Colours): String = save(folder, labels) {
    op("mean", mixChannels(3, channelsLast = false, Symbol.Variable("data")))("axis" -> "(2,3)") ->
      Map("mix" -> array(3, 3, 1, 1)(1, 0, 0, 0, 1, 0, 0, 0, 1))
  }

  val BlobScores = Seq(0.6f, 0.9f, 0.75f)

  /**
   * Finds the box around all red pixels, all green ones and all blue ones, with the scores `BlobScores`.
   * A colour that is absent gives a row of class -1 which keeps its score. Its graph shows all but a size.
   */
  def blobDetector(
      folder: Path,
      gluon: Boolean = false,
      channelsLast: Boolean = false,
      labels: Seq[String] = Colours
  ) =
    save(folder, labels) {
      val mask =
        op("_greater_scalar", mixChannels(3, channelsLast, Symbol.Variable("data") / 2f))("scalar" -> 63.5)
      def highest(x: Symbol) = op("max", x)("axis" -> -1, "keepdims" -> true)
      def edges(axis: Int): (Symbol, Symbol) = {
        val used = op("max", mask)("axis" -> (5 - axis))
        val ends =
          op("Reshape", op("_contrib_arange_like", mask)("axis" -> axis, "start" -> 1))("shape" -> "(1,1,-1)")
        val length = highest(ends)
        val fromFarSide = op("broadcast_sub", length, ends - 1f)()
        val low = op("broadcast_sub", length, highest(op("broadcast_mul", used, fromFarSide)()))()
        val high = highest(op("broadcast_mul", used, ends)())
        if (gluon) (low, high) else (op("broadcast_div", low, length)(), op("broadcast_div", high, length)())
      }
      val ((xmin, xmax), (ymin, ymax)) = (edges(3), edges(2))
      val present = highest(op("max", mask)("axis" -> 2))
      val zeros = op("zeros_like", present)()
      val classes = op("Reshape", op("_arange")("start" -> 0, "stop" -> 3))("shape" -> "(1,3,1)")
      val ids = op("where", present, op("broadcast_add", zeros, classes)(), zeros - 1f)()
      val scores = op("broadcast_add", zeros, Symbol.Variable("scores"))()
      def concat(parts: Symbol*) = op("Concat", parts: _*)("dim" -> 2, "num_args" -> parts.size)
      val boxes = concat(xmin, ymin, xmax, ymax)
      def inForm(name: String, output: Symbol) = op("_copy", output)("__detector_form__" -> name)
      (if (gluon) Symbol.Group(inForm("gluon", ids), scores, boxes)
       else inForm("rows", concat(ids, scores, boxes))) ->
        Map(
          "mix" -> array(3, 3, 1, 1)(1, -1, -1, -1, 1, -1, -1, -1, 1),
          "scores" -> array(1, 3, 1)(BlobScores: _*)
        )
    }

  // Java has no default arguments.
  def plainLinear(folder: Path): String = linear(folder)
  def plainBlobDetector(folder: Path): String = blobDetector(folder)

  def picture(width: Int, height: Int, patches: (Color, Rectangle)*): BufferedImage = {
    val image = new BufferedImage(width, height, BufferedImage.TYPE_INT_RGB)
    for ((colour, area) <- patches; x <- 0 until area.width; y <- 0 until area.height)
      image.setRGB(area.x + x, area.y + y, colour.getRGB)
    image
  }

  def flat(colour: Color, width: Int = 4, height: Int = 4): BufferedImage =
    picture(width, height, colour -> new Rectangle(width, height))

  val RedBox = Box(0.125f, 0.25f, 0.375f, 0.75f)
  val BlueBox = Box(0.5f, 0f, 1f, 0.5f)

  /** 160x80, with `RedBox` and `BlueBox` and nothing green. */
  def twoBlobs: BufferedImage =
    picture(160, 80, Color.RED -> new Rectangle(20, 20, 40, 40), Color.BLUE -> new Rectangle(80, 0, 80, 40))

  def encode(image: BufferedImage, format: String = "png"): Array[Byte] = {
    val bytes = new ByteArrayOutputStream
    require(ImageIO.write(image, format, bytes))
    bytes.toByteArray
  }
}
