package org.apache.mxnet.cli

import com.google.gson.{Gson, JsonElement, JsonObject}
import org.apache.mxnet.Compat.Converters._

private[cli] object Json {
  private val gson = new Gson

  /** An object whose values are strings, numbers, JSON, or sequences of those. `toString` gives one line. */
  def apply(fields: (String, Any)*): JsonObject = {
    val result = new JsonObject
    for ((key, value) <- fields) result.add(key, element(value))
    result
  }

  /** With no character that could end the script element of a page. */
  def inPage(json: JsonElement): String = gson.toJson(json)

  private def element(value: Any): JsonElement = value match {
    case items: Seq[_] => gson.toJsonTree(items.map(element).asJava)
    case json: JsonElement => json
    case _ => gson.toJsonTree(value)
  }
}
