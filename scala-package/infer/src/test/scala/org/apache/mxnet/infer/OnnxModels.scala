package org.apache.mxnet.infer

import java.nio.{ByteBuffer, ByteOrder}
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.{Files, Path}

/** Writes small ONNX files, by the field numbers of `onnx.proto`. */
object OnnxModels {
  type Message = Array[Byte]

  val Float32 = 1
  val Int64 = 7
  val Bool = 9

  private def varint(value: Long): Message =
    if ((value >>> 7) == 0) Array(value.toByte) else (value | 0x80).toByte +: varint(value >>> 7)

  private def number(field: Int, value: Long): Message = varint(field << 3) ++ varint(value)

  private def nested(field: Int, parts: Message*): Message = {
    val content = Array.concat(parts: _*)
    varint(field << 3 | 2) ++ varint(content.length.toLong) ++ content
  }

  private def text(field: Int, value: String): Message = nested(field, value.getBytes(UTF_8))

  private def each[A](items: Seq[A])(encode: A => Message): Message = Array.concat(items.map(encode): _*)

  private def entries(field: Int, pairs: Seq[(String, String)]) =
    each(pairs) { case (key, value) => nested(field, text(1, key), text(2, value)) }

  /** An extent of -1 is free. */
  private def port(field: Int, name: String, dtype: Int, shape: Seq[Int]) = {
    val extents =
      each(shape)(extent => nested(1, if (extent < 0) text(2, "free") else number(1, extent.toLong)))
    nested(field, text(1, name), nested(2, nested(1, number(1, dtype.toLong), nested(2, extents))))
  }

  def input(name: String, shape: Seq[Int], dtype: Int = Float32): Message = port(11, name, dtype, shape)

  def output(name: String, shape: Seq[Int], dtype: Int = Float32): Message = port(12, name, dtype, shape)

  def bytesOf(values: Seq[Float]): Array[Byte] = {
    val buffer = ByteBuffer.allocate(4 * values.size).order(ByteOrder.LITTLE_ENDIAN)
    values.foreach(buffer.putFloat)
    buffer.array
  }

  private def tensor(name: String, shape: Seq[Int], dtype: Int, data: Message) =
    nested(5, each(shape)(extent => number(1, extent.toLong)), number(2, dtype.toLong), text(8, name), data)

  def floats(name: String, shape: Int*)(values: Float*): Message =
    tensor(name, shape, Float32, nested(9, bytesOf(values)))

  def longs(name: String, shape: Int*)(values: Long*): Message =
    tensor(name, shape, Int64, each(values)(number(7, _)))

  def external(name: String, file: String, shape: Int*): Message =
    tensor(name, shape, Float32, entries(13, Seq("location" -> file)) ++ number(14, 1))

  /** `call` reads as `Add a b -> c`. An attribute is a whole number, or the parts of a graph. */
  def node(call: String, attributes: (String, Any)*): Message = {
    val (words, outputs) = call.split(" ").toSeq.span(_ != "->")
    val settings = each(attributes) {
      case (name, value: Int) => nested(5, text(1, name), number(3, value.toLong), number(20, 2))
      case (name, graph) => nested(5, text(1, name), nested(6, graph.asInstanceOf[Message]), number(20, 5))
    }
    val inputs = words.tail.map(name => if (name == "_") "" else name)
    nested(1, each(inputs)(text(1, _)), each(outputs.tail)(text(2, _)), text(4, words.head), settings)
  }

  def graph(parts: Message*): Message = Array.concat(parts: _*)

  def save(file: Path, metadata: (String, String)*)(parts: Message*): String = {
    Files.createDirectories(file.getParent)
    Files
      .write(file, number(1, 8) ++ nested(7, parts: _*) ++ nested(8, number(2, 17)) ++ entries(14, metadata))
      .toString
  }

  /** `sum = x + shift` and `product = x * y`, with the shift of 10 and 20 in a file of its own. */
  def arithmetic(file: Path): String = {
    val saved = save(file)(
      input("x", Seq(-1, 2)),
      input("y", Nil),
      external("shift", "shift.data", 2),
      node("Add x shift -> sum"),
      node("Mul x y -> product"),
      output("sum", Seq(-1, 2)),
      output("product", Seq(-1, 2))
    )
    Files.write(file.resolveSibling("shift.data"), bytesOf(Seq(10, 20)))
    saved
  }
}
