import org.apache.mxnet._
import org.apache.mxnet.module.Module

/** Builds a network that computes exclusive or, saves it as the checkpoint `PREFIX`, loads it and runs it. */
object Xor {
  def main(args: Array[String]): Unit = args match {
    case Array(prefix) =>
      save(prefix)
      run(prefix)
    case _ =>
      System.err.println("usage: Xor PREFIX")
      sys.exit(2)
  }

  // A scope frees every array and symbol that its block makes.
  private def save(prefix: String): Unit = ResourceScope.using() {
    val hidden = Symbol.api.FullyConnected(Some(Symbol.Variable("data")), num_hidden = 2, name = "hidden")
    val active = Symbol.api.relu(Some(hidden))
    val network = Symbol.api.FullyConnected(Some(active), num_hidden = 1, no_bias = Some(true), name = "sum")
    val weights = Map(
      "hidden_weight" -> NDArray.ones(2, 2),
      "hidden_bias" -> NDArray.array(Array(0f, -1f), Shape(2)),
      "sum_weight" -> NDArray.array(Array(1f, -2f), Shape(1, 2))
    )
    Model.saveCheckpoint(prefix, epoch = 0, network, weights, auxParams = Map.empty)
  }

  private def run(prefix: String): Unit = {
    val module = Module.loadCheckpoint(prefix, epoch = 0)
    try
      ResourceScope.using() {
        val pairs = NDArray.array(Array[Float](0, 0, 0, 1, 1, 0, 1, 1), Shape(4, 2))
        module.bind(IndexedSeq(DataDesc("data", pairs.shape)), forTraining = false)
        val answers = module.predict(new DataBatch.Builder().setData(pairs).build()).head
        for ((pair, answer) <- pairs.toArray.grouped(2).zip(answers.toArray.iterator))
          println(s"${pair(0).toInt} xor ${pair(1).toInt} = ${answer.toInt}")
      }
    finally module.close()
  }
}
