package org.apache.mxnet.infer.families

import scala.util.matching.Regex

/** Reads what Python's `repr` writes. */
private[infer] object PythonLiteral {
  private val Entry = """\G\s*+(\d{1,9})\s*+:\s*+('(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")\s*+(?:,|\z)""".r
  // A backslash and a "u" stand apart, since Scala 2.12 reads them as an escape even here.
  private val Escape = """\\(x\p{XDigit}{2}|[u]\p{XDigit}{4}|U00(?:0\p{XDigit}|10)\p{XDigit}{4}|.)""".r

  /** The values of a dictionary such as `{0: 'cat', 1: "pig's ear"}`, unless a number is missing. */
  def numberedTexts(literal: String): Option[Vector[String]] = {
    val body = literal.strip.stripPrefix("{").stripSuffix("}").strip
    val entries = Entry.findAllMatchIn(body).toVector
    val texts = entries.map(entry => entry.group(1).toInt -> unquoted(entry.group(2))).toMap
    val isWhole = entries.lastOption.exists(_.end == body.length) && entries.indices.forall(texts.contains)
    if (isWhole) Some(entries.indices.toVector.map(texts)) else None
  }

  private def unquoted(text: String): String =
    Escape.replaceAllIn(
      text.substring(1, text.length - 1),
      escape => Regex.quoteReplacement(meaning(escape.group(1)))
    )

  private def meaning(escape: String): String = escape match {
    case "n" => "\n"
    case "r" => "\r"
    case "t" => "\t"
    case _ if escape.length > 2 => new String(Character.toChars(Integer.parseInt(escape.tail, 16)))
    case _ => escape
  }
}
