package org.apache.mxnet.infer.hub

import java.io.IOException
import java.net.{ConnectException, InetSocketAddress, Proxy, ProxySelector, SocketAddress, URI}
import java.net.http.{HttpClient, HttpRequest, HttpResponse, HttpTimeoutException}
import java.net.http.HttpClient.Redirect
import java.nio.ByteBuffer
import java.security.cert.CertificateException
import java.util.concurrent.Flow

import scala.concurrent.duration._
import scala.util.Try

import org.apache.mxnet.internal.closing

/** Single requests to the hub. Each gives a successful answer or throws a [[HubFailure]]. */
private[hub] final class Connection(settings: HubSettings) {
  import Connection._

  private lazy val direct = client(Redirect.NEVER)
  private lazy val following = client(Redirect.NORMAL)

  /** The commit that the file's revision stands for, and the file's content there. */
  def describe(file: HubFile, timeout: FiniteDuration): (String, Blob) =
    // The hub describes a large file as it redirects, and its storage need not answer HEAD.
    closing(request("HEAD", file, Nil, timeout)(_.header("X-Linked-Size").isEmpty)) { answer =>
      val etag = answer.header("X-Linked-Etag").orElse(answer.header("ETag"))
      val size = answer.header("X-Linked-Size").orElse(answer.finalHeader("Content-Length"))
      val blob = etag.map(_.stripPrefix("W/").replace("\"", "")).filter(_.matches("\\w[\\w.-]{0,127}")).map {
        Blob(_, size.flatMap(number))
      }
      def lacks(header: String) = throw new Unusable(s"the answer has no valid $header, so it is not a hub's")
      (answer.commit.getOrElse(lacks("X-Repo-Commit")), blob.getOrElse(lacks("ETag")))
    }

  /** Asks for the content from `offset` on. `read` is told where the body starts, as a server may send it all. */
  def get(file: HubFile, offset: Long)(read: (Long, ResponseBody) => Unit): Unit = {
    val range = if (offset > 0) Seq("Range" -> s"bytes=$offset-") else Nil
    closing(request("GET", file, range, settings.downloadTimeout)(_ => true)) { answer =>
      val isRest = answer.finalHeader("Content-Range").exists(_.startsWith(s"bytes $offset-"))
      if (answer.status == 206 && !isRest) throw new WrongContent("the server sent the wrong part of it")
      read(if (answer.status == 206) offset else 0, answer.body)
    }
  }

  /** The JDK would repeat credentials to wherever it is redirected, so only the first request has them. */
  private def request(method: String, file: HubFile, headers: Seq[(String, String)], timeout: FiniteDuration)(
      follows: Answer => Boolean
  ): Answer = {
    def send(client: HttpClient, address: URI, authorization: Option[String]): Response = {
      val all = CommonHeaders ++ headers ++ authorization.map("Authorization" -> _) ++
        settings.proxyFor(address).flatMap(_.authorization).map("Proxy-Authorization" -> _)
      val request = HttpRequest.newBuilder(address).method(method, HttpRequest.BodyPublishers.noBody)
      for ((name, value) <- all) request.header(name, value)
      request.timeout(java.time.Duration.ofMillis(timeout.toMillis))
      try client.send(request.build, HttpResponse.BodyHandlers.ofPublisher)
      catch { case failure: IOException => throw explain(failure, address, timeout) }
    }
    val address = URI.create(s"${settings.endpoint.address}${file.urlPath}")
    val first = new Answer(List(send(direct, address, settings.authorization)), timeout)
    first.location match {
      case None => first.orFailure
      case Some(_) if !follows(first) => first
      case Some(location) =>
        first.close()
        val last = send(following, redirected(address, location), authorization = None)
        val hops = Iterator.iterate(last)(_.previousResponse.orElse(null)).takeWhile(_ != null).toList
        new Answer(first.responses ++ hops.reverse, timeout).orFailure
    }
  }

  private def client(redirect: Redirect): HttpClient =
    HttpClient.newBuilder.version(HttpClient.Version.HTTP_1_1).followRedirects(redirect).proxy(Proxies).build

  /** The JVM's own proxy settings come first, being the more specific. */
  private object Proxies extends ProxySelector {
    def select(address: URI): java.util.List[Proxy] = {
      val ofJvm = Option(ProxySelector.getDefault).map(_.select(address).get(0)).filter(_ != Proxy.NO_PROXY)
      def ofEnvironment = settings.proxyFor(address).map(_.address).map { proxy =>
        val port = if (proxy.getPort < 0) 80 else proxy.getPort
        new Proxy(Proxy.Type.HTTP, InetSocketAddress.createUnresolved(proxy.getHost, port))
      }
      java.util.Collections.singletonList(ofJvm.orElse(ofEnvironment).getOrElse(Proxy.NO_PROXY))
    }

    def connectFailed(address: URI, proxy: SocketAddress, failure: IOException): Unit = ()
  }
}

private object Connection {
  private type Response = HttpResponse[Flow.Publisher[java.util.List[ByteBuffer]]]

  private val CommonHeaders = Seq("User-Agent" -> "remx", "Accept-Encoding" -> "identity")
  private val PassingStatuses = Set(408, 429, 500, 502, 503, 504)
  private val SpentRateLimit = """;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)""".r
  private val ProxyAdvice =
    "the proxy wants another password, or got none: for https, the JVM sends one only with -Djdk.http.auth.tunneling.disabledSchemes="

  /** The responses to one request, from the hub's own to the last that it led to. */
  private final class Answer(val responses: List[Response], timeout: FiniteDuration) extends AutoCloseable {
    val status: Int = responses.last.statusCode
    val body: ResponseBody = new ResponseBody(timeout)
    // The JDK gives no body with a proxy's refusal to open a tunnel.
    Option(responses.last.body).foreach(_.subscribe(body))

    def header(name: String): Option[String] = responses.flatMap(headerOf(_, name)).headOption

    def finalHeader(name: String): Option[String] = headerOf(responses.last, name)

    def location: Option[String] = finalHeader("Location").filter(_ => status / 100 == 3)

    def commit: Option[String] = header("X-Repo-Commit").filter(HubFile.isCommit)

    def orFailure: Answer =
      if (status == 200 || status == 206) this
      else {
        close()
        val detail = finalHeader("X-Error-Message").fold("")(message => s" ($message)")
        val reason = s"the server answered with status $status$detail"
        throw status match {
          case _ if PassingStatuses(status) => new Outage(reason, retryAfter)
          case _ if location.nonEmpty =>
            new Unusable("the server redirects without end, or from https to http")
          case 407 => new Unusable(ProxyAdvice)
          case _ =>
            val advice = "; check the name, and for a private or gated model, that HF_TOKEN has access"
            val text = if (status == 401 || status == 403) reason + advice else reason
            new Refusal(text, status, finalHeader("X-Error-Code"), commit)
        }
      }

    def close(): Unit = body.close()

    private def retryAfter: Option[FiniteDuration] = {
      val reset = finalHeader("RateLimit").flatMap(SpentRateLimit.findFirstMatchIn).map(_.group(1))
      reset.orElse(finalHeader("Retry-After")).flatMap(number).map(_.min(Int.MaxValue.toLong).seconds)
    }
  }

  private def headerOf(response: Response, name: String) = Option(
    response.headers.firstValue(name).orElse(null)
  )

  private def number(text: String): Option[Long] = Try(text.trim.toLong).toOption.filter(_ >= 0)

  private def redirected(from: URI, location: String): URI =
    Try(from.resolve(location)).toOption
      .filter(to => to.getHost != null && Set("https", from.getScheme)(to.getScheme))
      .getOrElse(throw new Unusable("the server redirects to an invalid or less secure address"))

  private def explain(failure: IOException, address: URI, timeout: FiniteDuration): HubFailure = {
    val causes = Iterator.iterate[Throwable](failure)(_.getCause).takeWhile(_ != null).toList
    val host = address.getHost
    failure match {
      case _ if causes.exists(_.isInstanceOf[CertificateException]) =>
        new Unusable(s"the JVM does not trust the certificate of $host (${failure.getMessage})")
      case _: HttpTimeoutException => new Outage(s"$host did not answer within $timeout")
      case _: ConnectException => new Outage(s"cannot connect to $host")
      case _ => new Outage(s"the connection to $host failed (${failure.getMessage})")
    }
  }
}
