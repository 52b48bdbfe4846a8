package org.apache.mxnet

import java.io.{
  ByteArrayInputStream,
  ByteArrayOutputStream,
  ObjectInputFilter,
  ObjectInputStream,
  ObjectOutputStream
}
import java.nio.file.{Files, Paths}
import java.util.Locale

/** Has no members of its own; checkpoints are read and written by its companion. */
class Model

/** Reads and writes checkpoints: `PREFIX-symbol.json`, and `PREFIX-0007.params` for epoch 7. */
object Model {

  /** Writes the graph and its parameters. Each file is replaced whole or not at all. */
  def saveCheckpoint(
      prefix: String,
      epoch: Int,
      symbol: Symbol,
      argParams: Map[String, NDArray],
      auxParams: Map[String, NDArray]
  ): Unit = {
    symbol.requireAlive()
    // A params file is never without a graph. But if it fails, earlier epochs keep the graph that they were saved with.
    val isFirst = !Files.exists(Paths.get(symbolFile(prefix)))
    if (isFirst) symbol.save(symbolFile(prefix))
    saveParams(paramsFile(prefix, epoch), argParams, auxParams)
    if (!isFirst) symbol.save(symbolFile(prefix))
  }

  /** Reads the graph, its weights and its auxiliary states. All of them are the caller's to dispose. */
  def loadCheckpoint(prefix: String, epoch: Int): (Symbol, Map[String, NDArray], Map[String, NDArray]) =
    ResourceScope.using() {
      val symbol = Symbol.load(symbolFile(prefix))
      val (argParams, auxParams) = loadParams(paramsFile(prefix, epoch))
      (symbol, argParams, auxParams)
    }

  /** A graph's JSON text and its serialized arrays. */
  class SerializedModel private[mxnet] (
      val symbol: String,
      val argParams: Map[String, Array[Byte]],
      val auxParams: Map[String, Array[Byte]]
  ) extends Serializable

  private def symbolFile(prefix: String): String = s"$prefix-symbol.json"

  private def paramsFile(prefix: String, epoch: Int): String =
    "%s-%04d.params".formatLocal(Locale.ROOT, prefix, epoch)

  private[mxnet] def statesFile(prefix: String, epoch: Int): String =
    "%s-%04d.states".formatLocal(Locale.ROOT, prefix, epoch)

  private[mxnet] def saveParams(
      file: String,
      argParams: Map[String, NDArray],
      auxParams: Map[String, NDArray]
  ): Unit = {
    def tagged(tag: String, arrays: Map[String, NDArray]): Map[String, NDArray] =
      if (arrays == null) Map.empty else arrays.map { case (name, array) => (tag + name, array) }
    NDArray.save(file, tagged("arg:", argParams) ++ tagged("aux:", auxParams))
  }

  private[mxnet] def loadParams(file: String): (Map[String, NDArray], Map[String, NDArray]) =
    ResourceScope.using() {
      val arrays = NDArray.load2Map(file)
      for (key <- arrays.keys)
        require(
          key.contains(':'),
          s"$file is not a checkpoint's params file: $key starts with neither arg: nor aux:"
        )
      def tagged(tag: String): Map[String, NDArray] =
        arrays.collect { case (key, array) if key.startsWith(tag) => (key.drop(tag.length), array) }
      (tagged("arg:"), tagged("aux:"))
    }

  private[mxnet] def serialize(
      symbol: Symbol,
      argParams: Map[String, NDArray],
      auxParams: Map[String, NDArray]
  ): Array[Byte] = {
    def records(arrays: Map[String, NDArray]): Map[String, Array[Byte]] =
      if (arrays == null) Map.empty else arrays.map { case (name, array) => (name, array.serialize()) }
    val bytes = new ByteArrayOutputStream
    val stream = new ObjectOutputStream(bytes)
    stream.writeObject(new SerializedModel(symbol.toJson, records(argParams), records(auxParams)))
    stream.close()
    bytes.toByteArray
  }

  private[mxnet] def deserialize(bytes: Array[Byte]): (Symbol, Map[String, NDArray], Map[String, NDArray]) = {
    val stream = new ObjectInputStream(new ByteArrayInputStream(bytes))
    val allowed = s"${classOf[SerializedModel].getName};scala.collection.**;scala.runtime.*;java.lang.*"
    stream.setObjectInputFilter(
      ObjectInputFilter.Config.createFilter(s"maxarray=${bytes.length};$allowed;!*")
    )
    val model = stream.readObject().asInstanceOf[SerializedModel]
    def arrays(records: Map[String, Array[Byte]]): Map[String, NDArray] =
      records.map { case (name, record) => (name, NDArray.deserialize(record)) }
    ResourceScope.using()((Symbol.loadJson(model.symbol), arrays(model.argParams), arrays(model.auxParams)))
  }
}
