package org.apache.mxnet.infer.hub

import java.net.{InetAddress, InetSocketAddress}
import java.nio.charset.StandardCharsets.ISO_8859_1
import java.nio.file.{Files, Path}
import java.util.concurrent.{ConcurrentLinkedQueue, Executors}

import scala.concurrent.duration.FiniteDuration

import com.sun.net.httpserver.{HttpExchange, HttpServer}
import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.infer.InferSpec
import org.apache.mxnet.internal.closing

/** One request to a [[MockServer]], and the ways to answer it. */
final class Call(exchange: HttpExchange) {
  val method: String = exchange.getRequestMethod
  val target: String = exchange.getRequestURI.toString

  def header(name: String): Option[String] = Option(exchange.getRequestHeaders.getFirst(name))

  def answer(status: Int, headers: (String, String)*): Unit = send(status, "", headers: _*)

  def send(status: Int, body: String, headers: (String, String)*): Unit = {
    for ((name, value) <- headers) exchange.getResponseHeaders.add(name, value)
    if (method == "HEAD") exchange.getResponseHeaders.add("Content-Length", body.length.toString)
    exchange.sendResponseHeaders(status, if (method == "HEAD" || body.isEmpty) -1 else body.length.toLong)
    if (method != "HEAD" && body.nonEmpty) exchange.getResponseBody.write(body.getBytes(ISO_8859_1))
  }

  /** Sends the whole content, or the range that was asked for. */
  def serve(content: String, headers: (String, String)*): Unit =
    header("Range").map(_.filter(_.isDigit).toInt).fold(send(200, content, headers: _*)) { start =>
      send(
        206,
        content.drop(start),
        "Content-Range" -> s"bytes $start-${content.length - 1}/${content.length}"
      )
    }

  /** Promises all of `content`, and sends `count` bytes of it. */
  def begin(content: String, count: Int): Unit = {
    exchange.sendResponseHeaders(200, content.length.toLong)
    exchange.getResponseBody.write(content.take(count).getBytes)
    exchange.getResponseBody.flush()
  }
}

/** A server on the loopback interface. */
final class MockServer(respond: Call => Unit) extends AutoCloseable {
  private val received = new ConcurrentLinkedQueue[Call]
  private val threads = Executors.newCachedThreadPool()
  private val server = HttpServer.create(new InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0), 0)
  server.setExecutor(threads)
  server.createContext(
    "/",
    exchange => {
      val call = new Call(exchange)
      received.add(call)
      respond(call)
      exchange.getResponseBody.close()
    }
  )
  server.start()

  val host: String = s"127.0.0.1:${server.getAddress.getPort}"
  val address: String = s"http://$host"

  def calls: Seq[Call] = received.asScala.toVector

  def close(): Unit = {
    threads.shutdownNow()
    server.stop(0)
  }
}

abstract class HubSpec extends InferSpec {
  val Commit: String = "a" * 40
  val Content: String = "abcdef"

  /** From `sha256sum` and `git hash-object`. */
  val Sha256: String = "bef57ec7f53a6d40beb640a780a639c83bc29ac8a9816f1fc6c5c6dcd93c4721"
  val GitSha1: String = "d96dc95707c20a371b14928ee42071f00e00b645"

  /** A user with an empty home folder, whose client notes its pauses and does not sleep. */
  final class User(val server: MockServer) {
    val home: Path = tempDir()
    val cache: Path = home.resolve(".cache/huggingface/hub/models--owner--name")
    var pauses: Vector[FiniteDuration] = Vector.empty

    def hub(variables: (String, String)*): Hub =
      new Hub(
        new HubSettings(Map("HOME" -> home.toString, "HF_ENDPOINT" -> server.address) ++ variables),
        pauses :+= _
      )

    def requests: Seq[String] =
      server.calls.map(call => s"${call.method} ${call.target.stripPrefix("/owner/name/resolve/")}")
  }

  def withServer[A](respond: Call => Unit)(use: User => A): A =
    closing(new MockServer(respond))(server => use(new User(server)))

  /** Answers each request in its own way, and all later ones as the last. */
  def inTurn(answers: (Call => Unit)*): Call => Unit = {
    val remaining = answers.iterator ++ Iterator.continually(answers.last)
    call => remaining.synchronized(remaining.next())(call)
  }

  def filesBelow(folder: Path): Set[String] = closing(Files.walk(folder)) { files =>
    files.iterator.asScala
      .filterNot(Files.isDirectory(_))
      .map(folder.relativize(_).asScala.mkString("/"))
      .toSet
  }

  def write(file: Path, text: String): Path = {
    Files.createDirectories(file.getParent)
    Files.writeString(file, text)
  }
}
