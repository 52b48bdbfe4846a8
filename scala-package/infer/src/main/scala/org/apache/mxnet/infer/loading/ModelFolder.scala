package org.apache.mxnet.infer.loading

import java.io.{IOException, InputStream}
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.{Files, LinkOption, Path}

import org.apache.mxnet.{MXNetError, Symbol}
import org.apache.mxnet.infer.hub.{DefaultModel, Hub}
import org.apache.mxnet.internal.closing
import org.apache.mxnet.internal.jni.{ModelNatives, Native}

/** A place that holds a model's files, by name. */
private[infer] sealed abstract class ModelFolder extends Serializable {

  /** What messages call the file `name`. */
  def describe(name: String): String

  /** The file, if there is one. No more than `limit` bytes are read from a stream. */
  protected def read(name: String, limit: Int): Option[Array[Byte]]

  protected def absence: String = "no such file"

  /** The same files, once any that had to be fetched are here. */
  def fetched: ModelFolder = this

  /** A file that may be absent. A longer one than `limit` may come cut short, but still longer than that. */
  final def find(name: String, limit: Int = Int.MaxValue - 1): Option[Array[Byte]] =
    naming(name)(read(name, limit + 1))

  final def bytes(name: String): Array[Byte] =
    find(name).getOrElse(throw new MXNetError(s"${describe(name)}: $absence"))

  /** The graph joins the current scope. */
  def symbol(name: String): Symbol = parsed(name)(json => Symbol.loadJson(new String(json, UTF_8)))

  /** The weights join the current scope. */
  def weights(name: String, safetensors: Boolean): Weights =
    parsed(name)(content => new Weights(Native.call(ModelNatives.parseWeights(content, safetensors))))

  /** The model joins the current scope. Its external data comes from the same folder. */
  def onnx(name: String): ModelFile = {
    val model = bytes(name)
    def parse(external: Vector[String]) = {
      val contents = external.map(file => bytes(ModelFileNames.beside(name, file))).toArray
      new ModelFile(Native.call(ModelNatives.parseOnnx(describe(name), model, external.toArray, contents)))
    }
    val alone = parse(Vector.empty)
    val external = alone.externalFiles
    if (external.isEmpty) alone else closing(alone)(_ => parse(external))
  }

  private def parsed[A](name: String)(parse: Array[Byte] => A): A = {
    val content = bytes(name)
    naming(name)(parse(content))
  }

  /** Runs `work`, and puts the file `name` in front of its failures. */
  final def naming[A](name: String)(work: => A): A =
    try work
    catch {
      case failure: IOException =>
        throw new MXNetError(s"${describe(name)}: ${FileFailure.describe(failure)}")
      // A subclass, such as a lack of memory, means something to the caller.
      case failure: MXNetError if failure.getClass == classOf[MXNetError] =>
        throw new MXNetError(s"${describe(name)}: ${failure.getMessage}")
    }
}

private[infer] object ModelFolder {

  @SerialVersionUID(1L)
  final case class OnDisk(folder: String) extends ModelFolder {
    def describe(name: String): String = Path.of(folder, name).toString

    protected def read(name: String, limit: Int): Option[Array[Byte]] =
      Some(Path.of(folder, name))
        .filter(Files.exists(_, LinkOption.NOFOLLOW_LINKS))
        .map(file => readUpTo(limit)(Files.newInputStream(file)))

    // The engine reads these files itself, so that they never pass through the heap.
    override def symbol(name: String): Symbol = Symbol.load(describe(name))

    override def onnx(name: String): ModelFile = new ModelFile(
      Native.call(ModelNatives.readOnnx(describe(name)))
    )

    override def weights(name: String, safetensors: Boolean): Weights =
      new Weights(Native.call(ModelNatives.readWeights(describe(name), safetensors)))
  }

  /** @param folder empty, or ends in a slash */
  @SerialVersionUID(1L)
  final case class OnClassPath(folder: String) extends ModelFolder {
    def describe(name: String): String = folder + name

    /** Application servers and Spark keep the user's jars in the thread's loader. */
    protected def read(name: String, limit: Int): Option[Array[Byte]] = {
      val loaders = Iterator(Thread.currentThread.getContextClassLoader, getClass.getClassLoader)
      val streams = loaders.filter(_ != null).map(_.getResourceAsStream(folder + name))
      streams.find(_ != null).map(readUpTo(limit))
    }

    override protected def absence: String = "it is not on the class path"
  }

  @SerialVersionUID(1L)
  final case class InMemory(files: Map[String, Array[Byte]], owner: String) extends ModelFolder {
    def describe(name: String): String = s"$name of the model $owner"

    protected def read(name: String, limit: Int): Option[Array[Byte]] = files.get(name)
  }

  /** The user's cache, which the first use fills. */
  @SerialVersionUID(1L)
  final case class Default(model: DefaultModel) extends ModelFolder {
    override def fetched: ModelFolder = OnDisk(model.published.cached(new Hub).toString)

    def describe(name: String): String = s"$name of the default model"

    protected def read(name: String, limit: Int): Option[Array[Byte]] = fetched.read(name, limit)
  }

  private def readUpTo(limit: Int)(stream: InputStream): Array[Byte] = closing(stream)(_.readNBytes(limit))
}
