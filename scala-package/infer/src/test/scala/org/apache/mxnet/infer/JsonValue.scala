package org.apache.mxnet.infer

import com.google.gson.{JsonElement, JsonParser}
import org.apache.mxnet.Compat.Converters._

/** A short way to read JSON in tests. */
final case class JsonValue(element: JsonElement) {
  def apply(key: String): JsonValue = JsonValue(element.getAsJsonObject.get(key))

  def arr: Vector[JsonValue] = element.getAsJsonArray.asScala.toVector.map(JsonValue(_))

  def str: String = element.getAsString

  def num: Double = element.getAsDouble
}

object JsonValue {
  def parse(text: String): JsonValue = JsonValue(JsonParser.parseString(text))
}
