package org.apache.mxnet.infer

import java.nio.file.{Files, Path}

import org.apache.mxnet.infer.OnnxModels._

/** ONNX models whose answers a test writes down. */
object FixedOutputs {
  def fixed(name: String, shape: Int*)(values: Float*): Message =
    graph(
      floats(s"$name.values", shape: _*)(values: _*),
      node(s"Identity $name.values -> $name"),
      output(name, shape)
    )

  /** An output that is the model's input. */
  def mirror(from: String, to: String): Message =
    graph(node(s"Identity $from -> $to"), output(to, Seq(1, 3, -1, -1)))

  /** Saves `model.onnx` in `folder`, with some text `files` beside it. */
  def model(folder: Path, metadata: Seq[(String, String)] = Nil, files: Seq[(String, String)] = Nil)(
      parts: Message*
  ): String = {
    for ((name, text) <- files) Files.writeString(folder.resolve(name), text)
    save(folder.resolve("model.onnx"), metadata: _*)(parts: _*)
  }
}
