import java.nio.file.{Files, Paths}

import org.apache.mxnet._
import org.apache.mxnet.io.NDArrayIter
import org.apache.mxnet.module.{FitParams, Module}
import org.apache.mxnet.optimizer.{Adam, SGD}

/**
 * Trains a small convolutional network on Zalando's Fashion-MNIST, and saves a checkpoint after each epoch. If it is
 * run again, as after a kill, it goes on from the last one. Then it trains a new last layer for another question.
 *
 * Debian's `dataset-fashion-mnist` installs the data in /usr/share/datasets/fashion-mnist.
 */
object Train {
  private val BatchSize = 100

  def main(args: Array[String]): Unit = args match {
    case Array(folder, prefix, epochs) =>
      train(folder, prefix, epochs.toInt)
      fineTune(folder, prefix, epochs.toInt)
    case _ =>
      System.err.println("usage: Train DATA_FOLDER PREFIX EPOCHS")
      sys.exit(2)
  }

  private def network(): Symbol = {
    def block(input: Symbol, filters: Int, name: String): Symbol = {
      val features =
        Symbol.api.Convolution(Some(input), kernel = Shape(5, 5), num_filter = filters, name = name)
      Symbol.api.Pooling(Some(Symbol.api.relu(Some(features))), Some(Shape(2, 2)), stride = Some(Shape(2, 2)))
    }
    val features = block(block(Symbol.Variable("data"), 8, "conv1"), 16, "conv2")
    val hidden = Symbol.api.FullyConnected(Some(features), num_hidden = 64, name = "hidden")
    classifier(Symbol.api.relu(Some(hidden), name = "summary"), classes = 10, "article")
  }

  private def classifier(input: Symbol, classes: Int, name: String): Symbol =
    Symbol.api.SoftmaxOutput(
      Some(Symbol.api.FullyConnected(Some(input), num_hidden = classes, name = name)),
      name = "softmax"
    )

  private def images(folder: String, part: String): DataIter = IO.MNISTIter(
    Map(
      "image" -> s"$folder/$part-images-idx3-ubyte.gz",
      "label" -> s"$folder/$part-labels-idx1-ubyte.gz",
      "batch_size" -> BatchSize.toString,
      "label_name" -> "softmax_label"
    )
  )

  private def train(folder: String, prefix: String, epochs: Int): Unit = ResourceScope.using() {
    Random.seed(1)
    // The params file is written last, so an epoch that has one is complete.
    val done = (epochs to 1 by -1).find(epoch => Files.exists(Paths.get(f"$prefix-$epoch%04d.params")))
    val module =
      done.fold(new Module(network()))(Module.loadCheckpoint(prefix, _, loadOptimizerStates = true))
    done.foreach(epoch => println(s"resuming after epoch $epoch"))
    val options = new FitParams()
      .setInitializer(new Xavier)
      .setOptimizer(
        new SGD(learningRate = 0.05f, momentum = 0.9f, lrScheduler = new FactorScheduler(600, 0.4f))
      )
      .setBeginEpoch(done.getOrElse(0))
      .setEpochEndCallback((epoch, _, _, _) => module.saveCheckpoint(prefix, epoch + 1, saveOptStates = true))
      .setEvalEndCallback((epoch, _, metric) =>
        println(s"epoch ${epoch + 1}: accuracy ${metric.get._2.head}")
      )
    try module.fit(images(folder, "train"), Some(images(folder, "t10k")), epochs, options)
    finally module.close()
  }

  /** Learns from 2,000 images whether an article is clothing, footwear or a bag. All but the new layer is fixed. */
  private def fineTune(folder: String, prefix: String, epoch: Int): Unit = ResourceScope.using() {
    val (trained, weights, states) = Model.loadCheckpoint(prefix, epoch)
    val network = classifier(trained.getInternals().get("summary_output"), classes = 3, "kind")
    val module = new Module(network, fixedParamNames = Some(weights.keySet))
    val options = new FitParams()
      .setArgParams(weights)
      .setAuxParams(states)
      .setAllowMissing(true)
      .setOptimizer(new Adam(learningRate = 0.01f))
    try {
      module.fit(byKind(images(folder, "train"), batches = 20), numEpoch = 3, fitParams = options)
      val accuracy = module.score(byKind(images(folder, "t10k"), batches = 100), new Accuracy).get._2.head
      println(s"fine-tuned: accuracy $accuracy")
    } finally module.close()
  }

  private def byKind(articles: DataIter, batches: Int): DataIter = ResourceScope.using() {
    val kindOfArticle = Array[Float](0, 0, 0, 0, 0, 1, 0, 1, 2, 1)
    val taken = articles.take(batches).toVector
    val kinds = taken.flatMap(_.label.head.toArray).map(article => kindOfArticle(article.toInt))
    new NDArrayIter.Builder()
      .addData("data", NDArray.concatenate(taken.map(_.data.head)))
      .addLabel("softmax_label", NDArray.array(kinds.toArray, Shape(kinds.length)))
      .setBatchSize(BatchSize)
      .build()
  }
}
