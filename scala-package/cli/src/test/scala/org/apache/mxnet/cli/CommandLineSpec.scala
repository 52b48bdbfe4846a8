package org.apache.mxnet.cli

import java.io.{ByteArrayInputStream, ByteArrayOutputStream, PrintStream}
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.{Files, Path}

import org.apache.mxnet.infer.{InferSpec, JsonValue}
import org.apache.mxnet.infer.TestModels._

final case class Outcome(status: Int, out: String, err: String) {
  def json: Seq[JsonValue] = out.split("\n").toSeq.map(JsonValue.parse)
}

abstract class CommandLineSpec extends InferSpec {
  def remx(args: Any*): Outcome = piping("", args)

  def piping(input: String, args: Seq[Any]): Outcome = {
    val in = new ByteArrayInputStream(input.getBytes(UTF_8))
    val (out, err) = (new ByteArrayOutputStream, new ByteArrayOutputStream)
    val streams = Streams(new PrintStream(out, true, UTF_8), new PrintStream(err, true, UTF_8), in)
    val status = Main.run(args.map(_.toString), streams)
    def text(printed: ByteArrayOutputStream) = printed.toString(UTF_8).replace(System.lineSeparator, "\n")
    Outcome(status, text(out), text(err))
  }

  def detectCall(args: Any*): Seq[Any] =
    Seq("detect", "--model", blobDetector(tempDir()), "--size", "32x16") ++ args

  def detect(args: Any*): Outcome = remx(detectCall(args: _*): _*)

  def assertWrongCall(words: String, outcome: Outcome)(implicit at: munit.Location): Unit =
    assert(outcome.status == 2 && outcome.out.isEmpty && outcome.err.contains(words), outcome)

  def write(file: Path, text: String): Path = {
    Files.createDirectories(file.getParent)
    Files.writeString(file, text)
  }

  def photo(file: Path): Path = {
    Files.createDirectories(file.getParent)
    Files.write(file, encode(twoBlobs))
  }
}
