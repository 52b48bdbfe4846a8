package org.apache.mxnet.infer

import java.io.{ByteArrayOutputStream, PrintStream}
import java.net.{InetAddress, InetSocketAddress, URI}
import java.nio.file.{Files, Path}
import java.util.concurrent.ConcurrentLinkedQueue

import scala.concurrent.duration.Duration

import com.sun.net.httpserver.{HttpExchange, HttpServer}
import org.apache.mxnet.MXNetError

/** Runs against a server of its own on the loopback interface. */
class DownloadSuite extends InferSpec {
  private val abc = Download.exactly(3, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")

  private def withServer[A](answer: HttpExchange => Unit)(use: URI => A): A = {
    val server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress, 0), 0)
    server.createContext(
      "/",
      exchange =>
        try answer(exchange)
        finally exchange.close()
    )
    server.start()
    try
      use(new URI("http", null, server.getAddress.getHostString, server.getAddress.getPort, "/", null, null))
    finally server.stop(0)
  }

  private def send(text: String)(exchange: HttpExchange): Unit = {
    exchange.sendResponseHeaders(200, 0)
    exchange.getResponseBody.write(text.getBytes)
  }

  private def redirect(location: String)(exchange: HttpExchange): Unit = {
    exchange.getResponseHeaders.add("Location", location)
    exchange.sendResponseHeaders(302, -1)
  }

  private def namesIn(folder: Path) = folder.toFile.list.toSeq

  test("redirects are followed, and only the finished file remains") {
    val folder = tempDir().resolve("new")
    withServer(e => if (e.getRequestURI.getPath == "/cdn") send("abc")(e) else redirect("/cdn")(e)) {
      server =>
        Download.fetch(server, folder.resolve("file"), abc)
    }
    assertEquals((namesIn(folder), Files.readString(folder.resolve("file"))), (Seq("file"), "abc"))
  }

  private val faults = Seq[(String, HttpExchange => Unit)](
    "checksum" -> send("abd"),
    "ended after 2 of 3 bytes" -> send("ab"),
    "longer than" -> send("abcd"),
    "status 404" -> (_.sendResponseHeaders(404, -1)),
    "redirected more than" -> redirect("/"),
    "not an http" -> redirect("file:///no/such/file")
  )
  for ((fault, answer) <- faults)
    test(s"a failed download says '$fault', and leaves the former file alone") {
      val target = Files.writeString(tempDir().resolve("file"), "former")
      withServer(answer)(server =>
        assertRefused[MXNetError](fault, server.toString)(Download.fetch(server, target, abc))
      )
      assertEquals((namesIn(target.getParent), Files.readString(target)), (Seq("file"), "former"))
    }

  test("DETR comes from HF_ENDPOINT; a whole file is fetched once, and a bad one is never kept") {
    val requests = new ConcurrentLinkedQueue[String]
    val folder = tempDir()
    withServer { exchange =>
      requests.add(exchange.getRequestURI.getPath)
      send(DetrSuite.TinyConfig)(exchange)
    } { server =>
      val environment = Map("HF_ENDPOINT" -> server.toString, "XDG_CACHE_HOME" -> tempDir().toString)
      for (_ <- 1 to 2)
        assertRefused[MXNetError]("model.safetensors", "166587896")(Detr.download(folder, environment))
    }
    val files = Seq("config.json", "model.safetensors", "model.safetensors")
    assertEquals(
      requests.toArray.toSeq,
      files.map(file => s"/facebook/detr-resnet-50/resolve/main/$file": AnyRef)
    )
    assertEquals(namesIn(folder), Seq("config.json"))
  }

  test("a login page in place of the configuration is refused") {
    val folder = tempDir()
    withServer(send("<html>")) { server =>
      val environment = Map("HF_ENDPOINT" -> server.toString, "XDG_CACHE_HOME" -> tempDir().toString)
      assertRefused[MXNetError]("config.json")(Detr.download(folder, environment))
    }
    assertEquals(namesIn(folder), Nil)
  }

  test("the progress bar redraws one line, and erases it at the end") {
    val shown = new ByteArrayOutputStream
    val bar = new ProgressBar(
      "Photos",
      10,
      _.toString,
      new PrintStream(shown),
      redraws = true,
      patience = Duration.Zero
    )
    closing(bar)(_.update(5))
    val line = s"Photos [${"#" * 15}${"-" * 15}] 5 of 10"
    assertEquals(shown.toString, s"\r$line\r${" " * line.length}\r")
  }
}
