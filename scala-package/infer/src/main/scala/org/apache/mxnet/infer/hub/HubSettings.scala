package org.apache.mxnet.infer.hub

import java.net.{URI, URISyntaxException, URLDecoder}
import java.nio.charset.StandardCharsets.{ISO_8859_1, UTF_8}
import java.nio.file.{Files, Path}
import java.util.{Base64, Locale}

import scala.concurrent.duration._
import scala.util.Try

/** The environment variables of the hub's own client, `huggingface_hub`, with its defaults. */
private[mxnet] final class HubSettings(environment: Map[String, String]) {
  def userCache: Path = folder("XDG_CACHE_HOME").getOrElse(userHome.resolve(".cache"))

  def cache: Path = folder("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE").getOrElse(home.resolve("hub"))

  def isOffline: Boolean = isOn("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")

  def showsProgress: Boolean = !isOn("HF_HUB_DISABLE_PROGRESS_BARS")

  def metadataTimeout: FiniteDuration = timeout("HF_HUB_ETAG_TIMEOUT")

  def downloadTimeout: FiniteDuration = timeout("HF_HUB_DOWNLOAD_TIMEOUT")

  private[hub] def endpoint: Server =
    Server.parse("HF_ENDPOINT", text("HF_ENDPOINT").getOrElse("https://huggingface.co"))

  /** The `Authorization` header for the endpoint. */
  private[hub] def authorization: Option[String] = endpoint.authorization.orElse(token.map("Bearer " + _))

  /** The proxy for `address`, by the variables that curl and Python read. */
  private[hub] def proxyFor(address: URI): Option[Server] = {
    val variables = Seq(address.getScheme.toLowerCase(Locale.ROOT), "all").flatMap(proxyVariables)
    variables.find(text(_).nonEmpty).filterNot(_ => bypassesProxy(address)).map { variable =>
      val value = environment(variable).trim
      val proxy = Server.parse(variable, if (value.contains("://")) value else s"http://$value")
      require(proxy.address.getScheme == "http", s"$variable must start with http://, as the JVM needs")
      proxy
    }
  }

  private def bypassesProxy(address: URI): Boolean = {
    val host = address.getHost.toLowerCase(Locale.ROOT).stripPrefix("[").stripSuffix("]")
    val entries = text(proxyVariables("no"): _*).toSeq.flatMap(_.toLowerCase(Locale.ROOT).split("[,\\s]+"))
    entries.map(_.stripPrefix("*.").stripPrefix(".")).exists { entry =>
      entry == "*" || Seq(host, s"$host:${address.getPort}").exists(name => s".$name".endsWith(s".$entry"))
    }
  }

  private def proxyVariables(kind: String) = Seq(s"${kind}_proxy", s"${kind.toUpperCase(Locale.ROOT)}_PROXY")

  private def token: Option[String] = {
    def saved = Try(Files.readString(folder("HF_TOKEN_PATH").getOrElse(home.resolve("token")), ISO_8859_1))
    val found =
      if (isOn("HF_HUB_DISABLE_IMPLICIT_TOKEN")) None
      else text("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN").orElse(saved.toOption.map(_.trim).filter(_.nonEmpty))
    // The JDK's own complaint would quote the token.
    require(
      found.forall(_.matches("\\p{Graph}+")),
      "the token in HF_TOKEN, or in the hub's token file, holds a space or a character outside ASCII"
    )
    found
  }

  private def userHome = Path.of(text("HOME").getOrElse(sys.props("user.home")))

  private def home = folder("HF_HOME").getOrElse(userCache.resolve("huggingface"))

  private def text(variables: String*) = variables.flatMap(environment.get).map(_.trim).find(_.nonEmpty)

  private def isOn(variables: String*) = text(variables: _*).exists(_.matches("(?i)1|on|yes|true"))

  private def folder(variables: String*) = text(variables: _*).map { name =>
    if (name == "~" || name.startsWith("~/")) Path.of(userHome.toString, name.drop(1)) else Path.of(name)
  }

  private def timeout(variable: String) = text(variable).fold(10.seconds) { count =>
    require(count.matches("0*[1-9]\\d*"), s"$variable must be a whole number of seconds, not '$count'")
    BigInt(count).min(365.days.toSeconds).toLong.seconds
  }
}

/** An address that is safe to print, and apart from it the `Basic` credentials that it was given with. */
private[hub] final class Server(val address: URI, val authorization: Option[String])

private[hub] object Server {
  private val Parts = "(?i)(https?)://(?:(.*)@)?([^@?#]+?)/*".r

  /** A complaint names only the variable, since its value may hold a password. */
  def parse(variable: String, value: String): Server = {
    def refuse() = throw new IllegalArgumentException(s"$variable is not an http or https address")
    value match {
      case Parts(scheme, credentials, place) =>
        val address =
          try new URI(s"${scheme.toLowerCase(Locale.ROOT)}://$place")
          catch { case _: URISyntaxException => refuse() }
        if (address.getHost == null) refuse()
        new Server(address, Option(credentials).map(basic))
      case _ => refuse()
    }
  }

  private def basic(credentials: String): String = {
    val plain =
      URLDecoder.decode(credentials.replace("+", "%2B").replaceAll("%(?!\\p{XDigit}{2})", "%25"), UTF_8)
    "Basic " + Base64.getEncoder.encodeToString(
      (if (plain.contains(':')) plain else s"$plain:").getBytes(UTF_8)
    )
  }
}
