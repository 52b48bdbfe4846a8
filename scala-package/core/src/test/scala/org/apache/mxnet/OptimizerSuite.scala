package org.apache.mxnet

import scala.math.{pow, sqrt}

import org.apache.mxnet.optimizer._

class OptimizerSuite extends ScopedSuite {
  private val slopes = Seq(0.8, -3.0, 0.3, 1.1)

  /** Compares with a rule on one number: the new weight from the weight, the gradient, the states and the step. */
  private def follows(make: => Optimizer)(rule: (Double, Double, Array[Double], Int) => Double): Unit =
    test(s"${make.getClass.getSimpleName} follows its formula, across scopes and a saved state") {
      val (optimizer, weight, memory) = (make, vector(2), new Array[Double](3))
      var state = ResourceScope.using()(Some(optimizer.createState(0, weight)).iterator).next()
      var expected = 2.0
      for ((slope, step) <- slopes.zipWithIndex) ResourceScope.using() {
        optimizer.update(0, weight, vector(slope.toFloat), state)
        expected = rule(expected, slope, memory, step + 1)
        assertEqualsDouble(weight.toScalar.toDouble, expected, 1e-5)
        val saved = optimizer.serializeState(state)
        optimizer.disposeState(state)
        state = optimizer.deserializeState(saved)
      }
      optimizer.disposeState(state)
    }

  private def clip(slope: Double): Double = slope.max(-1).min(1)

  follows(new SGD(0.1f, 0.9f, 0.01f, 1f)) { (w, g, s, _) =>
    s(0) = 0.9 * s(0) - 0.1 * (clip(g) + 0.01 * w)
    w + s(0)
  }
  follows(new NAG(0.1f, 0.9f, 0.01f)) { (w, g, s, _) =>
    s(0) = 0.9 * s(0) + g + 0.01 * w
    w - 0.1 * (g + 0.01 * w + 0.9 * s(0))
  }
  follows(new Adam(0.1f, wd = 0.01f, clipGradient = 1f)) { (w, g, s, t) =>
    s(0) = 0.9 * s(0) + 0.1 * clip(g)
    s(1) = 0.999 * s(1) + 0.001 * clip(g) * clip(g)
    w - 0.1 * (s(0) / (1 - pow(0.9, t.toDouble)) / sqrt(s(1) / (1 - pow(0.999, t.toDouble))) + 0.01 * w)
  }
  follows(new AdaGrad(0.1f, 0.5f, wd = 0.01f)) { (w, g, s, _) =>
    s(0) += g * g / 4
    w - 0.1 * (g / 2 / sqrt(s(0)) + 0.01 * w)
  }
  follows(new AdaDelta(0.9f, epsilon = 0.01f, wd = 0.01f)) { (w, g, s, _) =>
    s(0) = 0.9 * s(0) + 0.1 * g * g
    val step = sqrt((s(1) + 0.01) / (s(0) + 0.01)) * g
    s(1) = 0.9 * s(1) + 0.1 * step * step
    0.99 * w - step
  }
  follows(new RMSProp(0.01f, wd = 0.01f)) { (w, g, s, _) =>
    s(0) = 0.95 * s(0) + 0.05 * g * g
    s(1) = 0.95 * s(1) + 0.05 * g
    s(2) = 0.9 * s(2) - 0.01 * (g / sqrt(s(0) - s(1) * s(1) + 1e-4) + 0.01 * w)
    w + s(2)
  }
  follows(new DCASGD(0.1f)) { (w, g, s, t) =>
    val moved = if (t == 1) 0.0 else w - s(0)
    s(0) = w
    w - 0.1 * (g + 0.04 * g * g * moved)
  }

  test("SGLD takes half a step, with noise whose variance is the rate") {
    Random.seed(1)
    val weight = NDArray.zeros(10000)
    new SGLD(0.04f).update(0, weight, NDArray.ones(10000) * 50f, null)
    val values = weight.toFloat64Array
    assertEqualsDouble(values.sum / 10000, -1, 0.01)
    assertEqualsDouble(values.map(value => pow(value + 1, 2)).sum / 10000, 0.04, 0.002)
  }

  test("rates follow the scheduler and the factors, and only weights decay") {
    val optimizer = new SGD(1f, wd = 0.5f, lrScheduler = new FactorScheduler(2, 0.5f))
    optimizer.setIdx2Name(Map(0 -> "fc_weight", 1 -> "fc_bias"))
    optimizer.setSymbol(Symbol.Variable("fc_bias", lrMult = Some(2f)))
    val (weight, bias) = (vector(8), vector(0))
    optimizer.update(0, weight, vector(0), null)
    assertValues(weight, 4)
    val biases = for (_ <- 1 to 6) yield {
      optimizer.update(1, bias, vector(-1), null)
      bias.toScalar
    }
    assertEquals(biases.toList, List(2f, 4f, 6f, 7f, 8f, 8.5f))
  }

  test("a store adds up what is pushed, and its optimizer's state outlives a scope") {
    val (store, out) = (KVStore.create(), vector(0))
    store.init(Array("a", "b"), Array(vector(1), vector(10)))
    store.push("a", Array(vector(2), vector(3)))
    store.pull("a", out)
    assertValues(out, 5)
    store.setOptimizer(new SGD(1f, momentum = 0.5f, wd = 0f))
    for (_ <- 1 to 2) ResourceScope.using()(store.push("b", vector(2)))
    store.pull("b", out)
    assertValues(out, 5)
    assertMentions(intercept[MXNetError](store.push("c", out)), "c")
    assertMentions(intercept[UnsupportedOperationException](KVStore.create("dist_sync")), "distributed")
  }

  test("each metric gives what its definition does") {
    val scores = NDArray.array(
      Array(0.5f, 0.3f, 0.2f, 0.1f, 0.6f, 0.3f, 0.7f, 0.1f, 0.2f, 0.2f, 0.5f, 0.3f),
      Shape(4, 3)
    )
    def measured(labels: NDArray, outputs: NDArray)(metrics: EvalMetric*): Seq[Float] = {
      val all = new CompositeEvalMetric
      metrics.foreach(all.add)
      all.update(Vector(labels), Vector(outputs))
      all.get()._2.toVector
    }
    val got = measured(vector(0, 1, 1, 0), scores)(
      new Accuracy,
      new TopKAccuracy(2),
      new F1,
      new Perplexity(Some(0))
    ) ++
      measured(vector(1, 2), vector(4, 1).reshape(Shape(2, 1)))(
        new MAE,
        new MSE,
        new RMSE,
        new CustomMetric((a, _) => a.toArray.sum, "c")
      )
    for ((value, wanted) <- got.zip(Seq(0.5, 0.5, 0.5, 1 / sqrt(0.06), 2, 5, sqrt(5), 3)))
      assertEqualsDouble(value.toDouble, wanted, 1e-5)
    assertMentions(intercept[IllegalArgumentException](measured(vector(0), scores)(new Accuracy)), "(4,3)")
  }
}
