package org.apache.mxnet.cli

import java.io.InputStream
import java.nio.ByteBuffer
import java.nio.charset.CharacterCodingException
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.{Files, Path}

import scala.util.Try

/** Paths on standard input: UTF-8, one a line or each ended by a zero byte, as `find -print0` gives them. */
private[cli] object PathList {
  def read(in: InputStream): Vector[Path] = {
    val text =
      try UTF_8.newDecoder.decode(ByteBuffer.wrap(in.readAllBytes())).toString.stripPrefix("\uFEFF")
      catch {
        case _: CharacterCodingException =>
          throw new IllegalArgumentException("the paths on standard input are not UTF-8 text")
      }
    val entries = text.split(if (text.indexOf(0) >= 0) "\\x00" else "[\r\n]+")
    entries.toVector.filterNot(_.isBlank).map(pathOf)
  }

  /** Spaces and quotes around a path belong to it only if there is such a file. */
  private def pathOf(entry: String): Path = {
    val bare = entry.strip.replaceFirst("^\"(.+)\"$", "$1")
    FileNames.path(
      if (bare == entry || Try(Files.exists(FileNames.path(entry))).getOrElse(false)) entry else bare
    )
  }
}
