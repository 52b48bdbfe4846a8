package org.apache.mxnet.infer

import java.nio.file.{Files, Path, Paths}
import java.util.zip.Adler32

import com.google.gson.{JsonArray, JsonObject, JsonParser}
import org.apache.mxnet.{NDArray, Shape}
import org.apache.mxnet.Compat.Converters._

/** A built-in architecture at a tiny size, with what PyTorch gave for it: see `tests/engine/architectures`. */
final class TinyNetwork(name: String) {
  private val recorded: JsonObject = {
    val file = Paths.get(sys.props("remx.checkout"), s"tests/engine/architectures/$name.json")
    JsonParser.parseString(Files.readString(file)).getAsJsonObject
  }

  def config: JsonObject = recorded.getAsJsonObject("config")

  def photo: NDArray = seeded("pixel_values", recorded.getAsJsonArray("photo"))

  def expected(output: String): Seq[Float] =
    recorded.getAsJsonObject("outputs").getAsJsonArray(output).asScala.map(_.getAsFloat).toVector

  /** Fills `folder` in the hub's layout. */
  def save(folder: Path): String = withTemporaries {
    val shapes = recorded.getAsJsonObject("tensors").asMap.asScala.filter(_._2.getAsJsonArray.size > 0)
    val tensors = shapes.map { case (tensor, shape) => tensor -> seeded(tensor, shape.getAsJsonArray) }
    NDArray.save(folder.resolve("model.safetensors").toString, tensors.toMap)
    Files.writeString(folder.resolve("config.json"), config.toString)
    folder.toString
  }

  private def seeded(tensor: String, extents: JsonArray): NDArray = {
    val (shape, checksum) = (extents.asScala.map(_.getAsInt).toVector, new Adler32)
    checksum.update(tensor.getBytes)
    val spread = if (tensor == "pixel_values") 1f else math.sqrt(3.0 / shape.tail.product).toFloat
    val values = Array.tabulate(shape.product) { place =>
      val start = place * 0x9e3779b1 + checksum.getValue.toInt
      val state = (1 to 2).foldLeft(start)((state, _) => (state ^ (state >>> 16)) * 73244475)
      val value = (state >>> 8).toFloat / (1 << 23) - 1
      if (shape.size > 1) value * spread else value * 0.25f + (if (tensor.matches(".*(bias|mean)")) 0 else 1)
    }
    NDArray.array(values, Shape(shape: _*))
  }
}
