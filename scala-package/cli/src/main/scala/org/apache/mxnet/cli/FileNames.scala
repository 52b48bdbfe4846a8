package org.apache.mxnet.cli

import java.net.{URI, URLEncoder}
import java.nio.charset.StandardCharsets.{ISO_8859_1, US_ASCII, UTF_8}
import java.nio.file.{Files, InvalidPathException, Path}

import scala.util.Try

/**
 * File names in any locale. Under `LC_ALL=C`, as in cron jobs and containers, the JVM turns every byte outside
 * ASCII into a replacement character. A path keeps its bytes, though, and its URI spells them out.
 */
private[cli] object FileNames {
  private val Replacement = 0xfffd

  /** Otherwise the JVM resolves relative paths against a folder that is not there, and parts of the JDK fail. */
  def canSpellWorkingFolder: Boolean = Try(Path.of(sys.props("user.dir"))).isSuccess

  def text(path: Path): String =
    if (path.toString.indexOf(Replacement) < 0) path.toString
    else {
      val names = path.toUri.getPath.split('/').takeRight(path.getNameCount)
      names.mkString(if (path.isAbsolute) "/" else "", "/", "")
    }

  def path(text: String): Path =
    try Path.of(text)
    catch {
      case _: InvalidPathException if text.exists(_ > 127) =>
        val names = text.split('/').filter(_.nonEmpty).map(URLEncoder.encode(_, UTF_8).replace("+", "%20"))
        names.map(unescaped).foldLeft(Path.of(if (text.startsWith("/")) "/" else ""))(_.resolve(_))
    }

  /** The name of `file` as `change` makes it, which sees the bytes outside ASCII as percent escapes. */
  def renamed(file: Path)(change: String => String): Path =
    unescaped(change(file.toUri.getRawPath.split('/').last))

  /** The program's arguments, with the characters that the JVM lost. Linux still has their bytes. */
  def restored(args: Seq[String]): Seq[String] =
    if (args.forall(_.indexOf(Replacement) < 0)) args
    else {
      val line = Try(Files.readString(Path.of("/proc/self/cmdline"), ISO_8859_1)).getOrElse("")
      val raw = line.split("\\x00", -1).toSeq.dropRight(1).takeRight(args.size).map(_.getBytes(ISO_8859_1))
      if (raw.map(new String(_, US_ASCII)) == args) raw.map(new String(_, UTF_8)) else args
    }

  private def unescaped(name: String): Path = Path.of(URI.create(s"file:///$name")).getFileName
}
