package org.apache.mxnet.infer

import java.io.IOException
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.{Files, Path}
import java.util.Locale

import org.apache.mxnet.{MXNetError, ModelNatives, Native, Symbol}

/** Where a model's files are. It is serializable, and reads nothing until a model is opened from it. */
sealed abstract class ModelSource extends Serializable {

  /** The graph, which joins the current scope. */
  private[infer] def symbol: Symbol

  /** The graph as a symbol file, even if it has operators that the engine lacks. */
  private[mxnet] def symbolJson: Array[Byte]

  /** The weights, which join the current scope. */
  private[mxnet] def weights(epoch: Int): Weights

  /** The class names that come with the model. */
  private[infer] def ownLabels: Option[IndexedSeq[String]]

  private[mxnet] def isDetr: Boolean = false
}

object ModelSource {

  /** The files `PREFIX-symbol.json` and `PREFIX-0000.params`, and `synset.txt` if it lies beside them. */
  def prefix(prefix: String): ModelSource = Prefix(present(prefix, "prefix"))

  /** The same files as for [[prefix]] on the class path, as in `resource("models/ssd")`. */
  def resource(prefix: String): ModelSource = Resource(present(prefix, "prefix").stripPrefix("/"))

  /** The contents of a symbol file and a params file. The arrays are not copied. */
  def bytes(symbolJson: Array[Byte], params: Array[Byte]): ModelSource =
    InMemory(present(symbolJson, "symbolJson"), present(params, "params"))

  /** The default model, from the user's cache. The first use downloads it: see [[Detr]]. */
  def detr(): ModelSource = DetrFolder(None)

  /** DETR from a folder that holds `config.json` and `model.safetensors`. */
  def detr(folder: Path): ModelSource = DetrFolder(Some(present(folder, "folder").toString))

  /** DETR from the contents of `config.json` and `model.safetensors`. The arrays are not copied. */
  def detr(configJson: Array[Byte], safetensors: Array[Byte]): ModelSource =
    DetrInMemory(present(configJson, "configJson"), present(safetensors, "safetensors"))

  private[mxnet] val SynsetFile: String = "synset.txt"

  private[infer] def synsetBeside(prefix: String): Path =
    Path.of(symbolFile(prefix)).resolveSibling(SynsetFile)

  private[mxnet] def symbolFile(prefix: String): String = s"$prefix-symbol.json"

  private[mxnet] def paramsFile(prefix: String, epoch: Int): String =
    "%s-%04d.params".formatLocal(Locale.ROOT, prefix, epoch)

  private def present[A](value: A, name: String): A = {
    require(value != null, s"$name is null")
    value
  }

  private def parseSymbol(json: Array[Byte], name: String): Symbol =
    naming(name)(Symbol.loadJson(new String(json, UTF_8)))

  private def parseWeights(bytes: Array[Byte], name: String, safetensors: Boolean): Weights =
    naming(name)(new Weights(Native.call(ModelNatives.parseWeights(bytes, safetensors))))

  private def readWeights(file: String, safetensors: Boolean): Weights =
    new Weights(Native.call(ModelNatives.readWeights(file, safetensors)))

  private def readFile(file: Path): Array[Byte] = naming(file.toString)(Files.readAllBytes(file))

  private def naming[A](name: String)(read: => A): A =
    try read
    catch {
      case failure: IOException => throw new MXNetError(s"$name: ${FileFailure.describe(failure)}")
      // A subclass, such as a lack of memory, means something to the caller.
      case failure: MXNetError if failure.getClass == classOf[MXNetError] =>
        throw new MXNetError(s"$name: ${failure.getMessage}")
    }

  @SerialVersionUID(1L)
  private final case class Prefix(prefix: String) extends ModelSource {
    def symbol: Symbol = Symbol.load(symbolFile(prefix))

    def symbolJson: Array[Byte] = readFile(Path.of(symbolFile(prefix)))

    def weights(epoch: Int): Weights = readWeights(paramsFile(prefix, epoch), safetensors = false)

    def ownLabels: Option[IndexedSeq[String]] =
      Some(synsetBeside(prefix)).filter(Files.exists(_)).map(Labels.read)

    override def toString: String = prefix
  }

  @SerialVersionUID(1L)
  private final case class Resource(prefix: String) extends ModelSource {
    def symbol: Symbol = parseSymbol(symbolJson, symbolFile(prefix))

    def symbolJson: Array[Byte] = bytesOf(symbolFile(prefix))

    def weights(epoch: Int): Weights =
      parseWeights(bytesOf(paramsFile(prefix, epoch)), paramsFile(prefix, epoch), safetensors = false)

    def ownLabels: Option[IndexedSeq[String]] = {
      val name = prefix.take(prefix.lastIndexOf('/') + 1) + SynsetFile
      find(name).map(Labels.parse(_, name))
    }

    private def bytesOf(name: String) =
      find(name).getOrElse(throw new MXNetError(s"$name is not on the class path"))

    /** Application servers and Spark keep the user's jars in the thread's loader. */
    private def find(name: String): Option[Array[Byte]] = naming(name) {
      val loaders = Iterator(Thread.currentThread.getContextClassLoader, getClass.getClassLoader)
      val streams = loaders.filter(_ != null).map(_.getResourceAsStream(name))
      streams.find(_ != null).map(closing(_)(_.readAllBytes()))
    }

    override def toString: String = s"$prefix on the class path"
  }

  @SerialVersionUID(1L)
  private final case class InMemory(symbolJson: Array[Byte], params: Array[Byte]) extends ModelSource {
    def symbol: Symbol = parseSymbol(symbolJson, "the symbol bytes")

    def weights(epoch: Int): Weights = parseWeights(params, "the params bytes", safetensors = false)

    def ownLabels: Option[IndexedSeq[String]] = None

    override def toString: String = "given as bytes"
  }

  private sealed abstract class DetrSource extends ModelSource {
    protected def config: DetrConfig

    def symbol: Symbol = new DetrGraph(config).build()

    def symbolJson: Array[Byte] = symbol.toJson.getBytes(UTF_8)

    def ownLabels: Option[IndexedSeq[String]] = Some(config.labels)

    override def isDetr: Boolean = true
  }

  @SerialVersionUID(1L)
  private final case class DetrFolder(folder: Option[String]) extends DetrSource {
    protected def config: DetrConfig = {
      val path = file(Detr.ConfigFile)
      DetrConfig.parse(readFile(path), path.toString)
    }

    def weights(epoch: Int): Weights = readWeights(file(Detr.WeightsFile).toString, safetensors = true)

    private def file(name: String) = folder.fold(Detr.download())(Path.of(_)).resolve(name)

    override def toString: String = "DETR" + folder.fold("")(" in " + _)
  }

  @SerialVersionUID(1L)
  private final case class DetrInMemory(json: Array[Byte], safetensors: Array[Byte]) extends DetrSource {
    protected def config: DetrConfig = DetrConfig.parse(json, "the configuration")

    def weights(epoch: Int): Weights = parseWeights(safetensors, "the safetensors bytes", safetensors = true)

    override def toString: String = "DETR"
  }
}
