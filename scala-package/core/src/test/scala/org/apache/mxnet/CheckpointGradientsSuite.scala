package org.apache.mxnet

import java.nio.file.{Files, Path}

import scala.sys.process.{Process, ProcessLogger}

import org.junit.experimental.categories.Category

/** Real checkpoints against samples of MXNet's gradients and steps, which `record_gradients.py` has stored. */
class CheckpointGradientsSuite extends ScopedSuite {
  for (name <- Seq("lenet_module", "cifar_resnet20_v1", "mtcnn_det3"))
    test(s"$name trains as in MXNet") {
      val records = checkout.resolve(s"scala-package/core/src/test/resources/gradients/$name.params")
      assertEquals(TrainingTrial.differences(sharedFile(s"checkpoints/trained/$name"), records), Nil)
    }
}

/** The same for every element. Needs `REMX_PYTHON` with mxnet 1.9.1, and the large graphs in `REMX_GRAPHS`. */
@Category(Array(classOf[Slow]))
class AllCheckpointGradientsSuite extends ScopedSuite {
  private def compare(folder: Path, options: String*): Unit = {
    assume(sys.env.contains("REMX_PYTHON"), "REMX_PYTHON is not set")
    val script = checkout.resolve("scala-package/core/src/test/python/record_gradients.py")
    val (records, log) = (tempDir().resolve("records.params"), new StringBuffer)
    val command = Seq(sys.env("REMX_PYTHON"), script.toString, folder.toString, records.toString) ++ options
    assertEquals(Process(command).!(ProcessLogger(line => log.append(line).append('\n'))), 0, log)
    assertEquals(TrainingTrial.differences(folder, records), Nil)
  }

  private def large(name: String): Path = {
    assume(sys.env.contains("REMX_GRAPHS"), "REMX_GRAPHS is not set")
    Path.of(sys.env("REMX_GRAPHS"), name)
  }

  for (name <- Seq("lenet_module", "cifar_resnet20_v1"); dtype <- Seq("float32", "float64"))
    test(s"$name trains as in MXNet, in $dtype") {
      compare(sharedFile(s"checkpoints/trained/$name"), "--steps", "--dtype", dtype)
    }

  // In float32, rounding decides which of two nearly equal values a pooling takes.
  test("mtcnn_det3 has MXNet's gradients") {
    compare(sharedFile("checkpoints/trained/mtcnn_det3"), "--dtype", "float64")
  }

  for (name <- Seq("lstm_ptb", "bert_base_qa")) test(s"$name has MXNet's gradients")(compare(large(name)))

  // In float32, rounding decides on which side of its bounds a clipped value falls, and 52 normalisations magnify that.
  test("mobilenetv2_1.0 has MXNet's gradients")(compare(large("mobilenetv2_1.0"), "--dtype", "float64"))
}

/** A checkpoint that is bound for training, with Dropout off, as `record_gradients.py` binds it. */
private class TrainingTrial(folder: Path, dtype: DType.DType) {
  private val text = Files.readString(folder.resolve("model-symbol.json"))
  private val symbol = Symbol.loadJson(text.replaceAll("\"p\":\\s*\"[^\"]*\"", "\"p\": \"0\""))
  private val stored = NDArray.load2Map(folder.resolve("model-0000.params").toString)
  private val weights = stored.keys.filter(_.startsWith("arg:")).map(_.drop(4)).toVector
  private val inputs = NDArray.load2Map(s"$folder/inputs.params").map { case (name, array) =>
    (name, if (array.shape.length == 4) array + wave(array.shape) / 128f else array)
  }
  private val arrays = (stored.map { case (key, array) => (key.drop(4), array) } ++ inputs).map {
    case (name, array) =>
      (name, array.asType(dtype))
  }

  private val executor = {
    val names = symbol.listArguments()
    val (shapes, _, _) =
      symbol.inferShape(names.filter(arrays.contains).map(name => (name, arrays(name).shape)).toMap)
    // What is not given is a label.
    val args = names.zip(shapes).map { case (name, shape) =>
      arrays.getOrElse(name, tabulate(shape)(index => (index % 2).toDouble).asType(dtype))
    }
    val states = symbol.listAuxiliaryStates().map(arrays)
    symbol.bind(
      Context.cpu(),
      args,
      args.map(zerosLike),
      "write",
      states,
      null,
      null
    )
  }

  private def tabulate(shape: Shape)(value: Int => Double): NDArray =
    NDArray.array(Array.tabulate(shape.product)(value(_).toFloat), shape)

  private def wave(shape: Shape): NDArray = tabulate(shape)(index => math.sin(index + 1.0))

  private def zerosLike(array: NDArray): NDArray = NDArray.zeros(array.shape, array.context, dtype)

  def gradients(): Map[String, NDArray] = {
    executor.forward(true)
    executor.backward(executor.outputs.map(output => wave(output.shape)))
    executor.gradDict
  }

  /** What ten steps of an update operator change, with the settings for each step from 1 on. */
  def changes(operator: String, stateCount: Int)(
      settings: Int => Map[String, Double]
  ): Map[String, NDArray] = {
    val before = (weights ++ executor.auxDict.keys).map(name => (name, arrays(name).copy())).toMap
    val states = weights.map(name => Seq.fill(stateCount)(zerosLike(arrays(name))))
    for (step <- 1 to 10) {
      val found = gradients()
      val attributes = (settings(step) + ("wd" -> 1e-4)).map { case (key, value) => (key, value.toString) }
      for ((name, state) <- weights.zip(states))
        NDArray.invokeInto(operator, Seq(arrays(name), found(name)) ++ state, attributes, List(arrays(name)))
    }
    before.map { case (name, former) => (name, arrays(name) - former) }
  }
}

private object TrainingTrial {

  /**
   * How far an array's elements may be from MXNet's, in root mean square, as a share of theirs. Adam takes a whole step
   * for the faintest gradient, and so magnifies its rounding. In float64, MXNet's PReLU still multiplies in float32.
   */
  private def tolerance(kind: String, dtype: DType.DType): Double =
    if (dtype == DType.Float64) 1e-6 else if (kind == "adam") 1e-2 else 1e-4

  /** A gradient that is 0 but for rounding, as that of a bias before a BatchNorm, is judged by this share of the largest. */
  private val Floor = 1e-3

  /** The arrays that are not as `records` has them. */
  def differences(folder: Path, records: Path): List[String] =
    NDArray.load2Map(records.toString).toList.groupBy(_._1.takeWhile(_ != ':')).toList.flatMap {
      case (kind, wanted) =>
        val trial = new TrainingTrial(folder, wanted.head._2.dtype)
        val found = kind match {
          case "gradient" => trial.gradients()
          case "sgd" => trial.changes("sgd_mom_update", 1)(_ => Map("lr" -> 1e-4, "momentum" -> 0.9))
          case _ =>
            trial.changes("adam_update", 2) { step =>
              Map(
                "lr" -> 1e-4 * math
                  .sqrt(1 - math.pow(0.999, step.toDouble)) / (1 - math.pow(0.9, step.toDouble))
              )
            }
        }
        val least = Floor * wanted.map(_._2.slice(0).toScalar).max
        val errors = wanted.map { case (key, record) =>
          (key, error(found(key.drop(kind.length + 1)).toFloat64Array, record.toFloat64Array, least))
        }
        errors.collect {
          case (key, error) if !(error <= tolerance(kind, wanted.head._2.dtype)) => s"$key is off by $error"
        }
    }

  private def error(values: Array[Double], record: Array[Double], least: Double): Double = {
    def rootMeanSquare(count: Int)(term: Int => Double): Double =
      math.sqrt(Iterator.range(0, count).map(index => math.pow(term(index), 2)).sum / count)
    val (size, count) = (record(0), record.length - 1)
    val ofElements =
      rootMeanSquare(count)(at => values((at.toLong * values.length / count).toInt) - record(at + 1))
    ofElements.max((rootMeanSquare(values.length)(values(_)) - size).abs) / size.max(least)
  }
}
