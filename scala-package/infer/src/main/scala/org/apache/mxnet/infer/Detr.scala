package org.apache.mxnet.infer

import java.net.{URI, URISyntaxException}
import java.nio.file.{Files, Path}

import scala.util.Try

import org.apache.mxnet.infer.vision.Size

/** The default model: `facebook/detr-resnet-50` (Apache-2.0), which knows the 80 classes of COCO. */
object Detr {
  private[mxnet] val ConfigFile: String = "config.json"
  private[mxnet] val WeightsFile: String = "model.safetensors"

  private val Repository = "facebook/detr-resnet-50"
  private val WeightsBytes = 166587896L
  private val WeightsSha256 = "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81"

  /** ImageNet's statistics, for pixel values from 0 to 255. */
  private[infer] val Mean: Vector[Float] = Vector(0.485f, 0.456f, 0.406f).map(_ * 255)
  private[infer] val Std: Vector[Float] = Vector(0.229f, 0.224f, 0.225f).map(_ * 255)
  private val ShortEdge = 800
  private val MaxLongEdge = 1333

  /**
   * The folder in the user's cache that holds the model, which is downloaded first if it is not there.
   * `HF_ENDPOINT` names a mirror of the Hugging Face Hub, and `XDG_CACHE_HOME` moves the cache.
   */
  def download(): Path = download(cacheFolder(sys.env))

  /** Puts the model into `folder`, for hosts without a network, and returns that folder. */
  def download(folder: Path): Path = download(folder, sys.env)

  private[infer] def download(folder: Path, environment: Map[String, String]): Path = synchronized {
    def ensure(name: String, expected: Download.Expected)(isWhole: Path => Boolean): Unit = {
      def holdsIt(place: Path) = Files.isRegularFile(place.resolve(name)) && isWhole(place.resolve(name))
      val cache = cacheFolder(environment)
      if (!holdsIt(folder)) {
        val source = if (holdsIt(cache)) cache.resolve(name).toUri else hubAddress(name, environment)
        Download.fetch(source, folder.resolve(name), expected)
      }
    }
    // The Hub may edit the configuration's notes, so its content is checked and not its checksum.
    def faultInConfig(file: Path) =
      Try(DetrConfig.parse(Files.readAllBytes(file), ConfigFile)).failed.toOption.map(_.getMessage)

    ensure(ConfigFile, Download.Expected(1 << 20, (file, _) => faultInConfig(file)))(faultInConfig(_).isEmpty)
    ensure(WeightsFile, Download.exactly(WeightsBytes, WeightsSha256))(Files.size(_) == WeightsBytes)
    folder
  }

  /** The size that the model was trained to see a photo at. */
  private[infer] def inputSize(photo: Size): Size = {
    val short = math.min(photo.width, photo.height).toLong
    val long = math.max(photo.width, photo.height).toLong
    val (newShort, newLong) =
      if (long * ShortEdge <= short * MaxLongEdge) (ShortEdge, (long * ShortEdge / short).toInt)
      else (math.rint(short.toDouble * MaxLongEdge / long).toInt max 1, MaxLongEdge)
    if (photo.width >= photo.height) Size(newLong, newShort) else Size(newShort, newLong)
  }

  private def cacheFolder(environment: Map[String, String]): Path = {
    def folder(variable: String) = environment.get(variable).filter(_.nonEmpty).map(Path.of(_))
    def home = folder("HOME").getOrElse(Path.of(sys.props("user.home")))
    folder("XDG_CACHE_HOME").getOrElse(home.resolve(".cache")).resolve("remx").resolve(Repository)
  }

  private def hubAddress(file: String, environment: Map[String, String]): URI = {
    val endpoint = environment.get("HF_ENDPOINT").filter(_.nonEmpty).getOrElse("https://huggingface.co")
    try new URI(s"${endpoint.stripSuffix("/")}/$Repository/resolve/main/$file")
    catch {
      case _: URISyntaxException =>
        throw new IllegalArgumentException(s"HF_ENDPOINT is not an address: $endpoint")
    }
  }
}
