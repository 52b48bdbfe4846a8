package org.apache.mxnet

/** Fills a parameter with its first values, by a rule that the parameter's name selects. */
abstract class Initializer {

  /** Overwrites `arr`, the parameter called `name`. */
  def apply(name: String, arr: NDArray): Unit =
    if (name.startsWith("upsampling")) initBilinear(name, arr)
    else if (name.endsWith("bias")) initBias(name, arr)
    else if (name.endsWith("gamma")) initGamma(name, arr)
    else if (name.endsWith("beta")) initBeta(name, arr)
    else if (name.endsWith("weight")) initWeight(name, arr)
    else if (Seq("moving_mean", "moving_var", "moving_avg").exists(name.endsWith)) initZero(name, arr)
    else initDefault(name, arr)

  /** Gives each kernel of an `(out, in, height, width)` weight the taps of bilinear interpolation. */
  protected def initBilinear(name: String, arr: NDArray): Unit = {
    require(arr.shape.length == 4, s"$name needs four axes to hold bilinear kernels, but is ${arr.shape}")
    val (height, width) = (arr.shape(2), arr.shape(3))
    val factor = (width + 1) / 2
    val centre = factor - 0.5f - 0.5f * (factor % 2)
    def tap(position: Int): Float = 1 - math.abs(position - centre) / factor
    arr.set(Array.tabulate(arr.size)(i => tap(i % width) * tap(i / width % height)))
  }

  protected def initZero(name: String, arr: NDArray): Unit = arr.set(0f)

  protected def initBias(name: String, arr: NDArray): Unit = arr.set(0f)

  protected def initGamma(name: String, arr: NDArray): Unit = arr.set(1f)

  protected def initBeta(name: String, arr: NDArray): Unit = arr.set(0f)

  protected def initWeight(name: String, arr: NDArray): Unit

  /** Called for a name that no rule knows. */
  protected def initDefault(name: String, arr: NDArray): Unit =
    throw new IllegalArgumentException(s"no rule initializes a parameter called $name")
}

/** Hands each parameter to the initializer of the first regular expression found in its name. */
class Mixed(protected val patterns: List[String], protected val initializers: List[Initializer])
    extends Initializer {
  require(
    patterns.length == initializers.length,
    s"${patterns.length} patterns need as many initializers, not ${initializers.length}"
  )
  private val rules = patterns.map(_.r).zip(initializers)

  override def apply(name: String, arr: NDArray): Unit =
    rules.find { case (pattern, _) => pattern.findFirstIn(name).isDefined } match {
      case Some((_, initializer)) => initializer(name, arr)
      case None => throw new IllegalArgumentException(s"$name matches none of ${patterns.mkString(", ")}")
    }

  override def initWeight(name: String, arr: NDArray): Unit = apply(name, arr)
}

/** Draws weights uniformly from `-scale` to `scale`. */
class Uniform(protected val scale: Float = 0.07f) extends Initializer {
  override def initWeight(name: String, arr: NDArray): Unit = Random.uniform(-scale, scale, out = arr)
}

/** Draws weights from a normal distribution around zero. */
class Normal(protected val sigma: Float = 0.01f) extends Initializer {
  override def initWeight(name: String, arr: NDArray): Unit = Random.normal(0f, sigma, out = arr)
}

/**
 * Draws weights at the scale `sqrt(magnitude / fan)`.
 *
 * @param rndType `uniform` or `gaussian`
 * @param factorType which fan counts: `in`, `out`, or their mean, `avg`
 */
class Xavier(
    protected val rndType: String = "uniform",
    protected val factorType: String = "avg",
    protected val magnitude: Float = 3
) extends Initializer {

  override def initWeight(name: String, arr: NDArray): Unit = {
    val (fanOut, fanIn) = (arr.shape.head.toDouble, arr.shape.drop(1).product.toDouble)
    val fan = factorType match {
      case "avg" => (fanIn + fanOut) / 2
      case "in" => fanIn
      case "out" => fanOut
      case other => throw new IllegalArgumentException(s"factorType must be avg, in or out, not $other")
    }
    val scale = math.sqrt(magnitude / fan).toFloat
    rndType match {
      case "uniform" => Random.uniform(-scale, scale, out = arr)
      case "gaussian" => Random.normal(0f, scale, out = arr)
      case other => throw new IllegalArgumentException(s"rndType must be uniform or gaussian, not $other")
    }
  }
}
