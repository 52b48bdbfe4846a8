package org.apache.mxnet

class InitializerSuite extends ScopedSuite {
  private def filled(initializer: Initializer, name: String, extents: Int*): NDArray = {
    val array = NDArray.full(Shape(extents: _*), 9f)
    initializer(name, array)
    array
  }

  private def deviation(array: NDArray): Double =
    math.sqrt(array.toFloat64Array.map(x => x * x).sum / array.size)

  test("the name selects the rule") {
    for (name <- Seq("fc_bias", "n_beta", "n_moving_mean")) assertValues(filled(new Uniform, name, 1), 0)
    assertValues(filled(new Uniform, "n_gamma", 1), 1)
    assertMentions(intercept[IllegalArgumentException](filled(new Uniform, "anchors", 1)), "anchors")
  }

  test("an upsampling weight interpolates") {
    val taps = Seq(0.25f, 0.75f, 0.75f, 0.25f)
    assertValues(
      filled(new Uniform, "upsampling0_weight", 1, 1, 4, 4),
      taps.flatMap(y => taps.map(_ * y)): _*
    )
  }

  test("weights have the stated spread") {
    Random.seed(1)
    def spread(initializer: Initializer) = deviation(filled(initializer, "fc_weight", 200, 25, 2, 2))
    assertEqualsDouble(spread(new Uniform(3f)), math.sqrt(3), 0.03)
    assertEqualsDouble(spread(new Normal(2f)), 2, 0.04)
    assertEqualsDouble(spread(new Xavier("gaussian", "in", 4)), 0.2, 0.004)
    assertEqualsDouble(spread(new Xavier()), math.sqrt(1.0 / 150), 0.002)
    assertMentions(intercept[IllegalArgumentException](spread(new Xavier(factorType = "mean"))), "mean")
  }

  test("Mixed uses the first pattern that is found") {
    val seven = new Initializer { def initWeight(name: String, arr: NDArray): Unit = arr.set(7f) }
    val mixed = new Mixed(List("^head", "fc"), List(seven, new Normal))
    assertValues(filled(mixed, "head_fc_weight", 1), 7)
    assertMentions(intercept[IllegalArgumentException](filled(mixed, "conv_weight", 1)), "conv_weight")
  }
}
