package org.apache.mxnet.infer.hub

import java.nio.file.{Files, Path}
import java.util.concurrent.CountDownLatch

import scala.concurrent.duration._

import org.apache.mxnet.{MXNetError, Threads}
import org.apache.mxnet.internal.closing

class PinnedModelSuite extends HubSpec {
  private val model = new PinnedModel("owner/name", Commit, "weights" -> Blob(Sha256, Some(6L)))
  private val whole: Call => Unit = _.serve(Content)

  private def weights(hub: Hub): Path = model.cached(hub).resolve("weights")

  private def assertFetched(hub: Hub)(implicit at: munit.Location): Unit =
    assertEquals(Files.readString(weights(hub)), Content)

  test("threads that want a model at once fetch its commit once, into the hub's layout") {
    withServer(whole) { user =>
      Threads.inParallel(4)(_ => assertFetched(user.hub()))
      assertEquals(user.requests, Seq(s"GET $Commit/weights"))
      assertEquals(
        filesBelow(user.cache),
        Set(s"blobs/$Sha256", s"snapshots/$Commit/weights", s".etags/$Commit/weights")
      )
      if (isWindows) assert(Files.isSameFile(weights(user.hub()), user.cache.resolve(s"blobs/$Sha256")))
      else assertEquals(Files.readSymbolicLink(weights(user.hub())).toString, s"../../blobs/$Sha256")
    }
  }

  test("a file damaged in place is fetched again, or offline is an error") {
    withServer(whole) { user =>
      val file = weights(user.hub())
      val modified = Files.getLastModifiedTime(file)
      Files.setLastModifiedTime(Files.writeString(file, "abcdeX"), modified)
      assertRefused[MXNetError]("damaged", "HF_HUB_OFFLINE")(weights(user.hub("HF_HUB_OFFLINE" -> "1")))
      assertFetched(user.hub())
      assertFetched(user.hub("HF_HUB_OFFLINE" -> "yes"))
      assertEquals(user.requests.size, 2)
    }
  }

  test("where a mirror serves only main, the checksum decides") {
    def mirror(content: String)(call: Call) =
      if (call.target.contains("/main/")) call.serve(content) else call.answer(404)
    withServer(mirror(Content))(user => assertFetched(user.hub()))
    withServer(mirror("ABCDEF"))(user => assertRefused[MXNetError]("checksum")(weights(user.hub())))
  }

  test("a model in remx's former cache is not fetched again, unless it is damaged") {
    withServer(whole) { user =>
      val former = write(user.home.resolve(".cache/remx/owner/name/weights"), Content)
      assertEquals(weights(user.hub()), former)
      model.saveTo(tempDir(), user.hub(), overwrite = false)
      assertEquals(user.requests, Nil)
      write(former, "abcdeX")
      assertFetched(user.hub())
    }
  }

  test("saving to a folder needs no cache, and replaces another model only when told to") {
    withServer(whole) { user =>
      val folder = tempDir()
      val own = write(folder.resolve("weights"), "tuned!")
      assertRefused[IllegalArgumentException]("--overwrite")(
        model.saveTo(folder, user.hub(), overwrite = false)
      )
      assertEquals(Files.readString(own), "tuned!")
      for (overwrite <- Seq(true, false)) model.saveTo(folder, user.hub(), overwrite)
      assertEquals(
        (Files.readString(own), filesBelow(folder), user.requests.size),
        (Content, Set("weights"), 1)
      )
      assertEquals(filesBelow(user.home), Set.empty[String])
    }
  }

  test("outages are retried, after as long as the server asks") {
    val answers = inTurn(
      _.answer(503),
      _.answer(429, "Retry-After" -> "30"),
      _.answer(429, "RateLimit" -> "\"resolvers\";r=0;t=55"),
      whole
    )
    withServer(answers) { user =>
      assertFetched(user.hub())
      assertEquals(user.pauses, Vector(1.second, 30.seconds, 55.seconds))
    }
  }

  test("a download that breaks off or stalls is resumed, or begun again if the server knows no ranges") {
    val stalls: Call => Unit = { call =>
      call.begin(Content, 4)
      new CountDownLatch(1).await()
    }
    withServer(inTurn(_.send(200, "ab"), stalls, whole)) { user =>
      assertFetched(user.hub("HF_HUB_DOWNLOAD_TIMEOUT" -> "1"))
      assertEquals(user.server.calls.flatMap(_.header("Range")), Seq("bytes=2-", "bytes=4-"))
    }
    withServer(inTurn(_.begin(Content, 3), whole))(user => assertFetched(user.hub()))
  }

  test("what a killed process left is resumed if it is good, and never remains") {
    for (
      (left, ranges) <- Seq(
        "abc" -> Seq(Some("bytes=3-")),
        "XYZ" -> Seq(Some("bytes=3-"), None),
        Content -> Nil
      )
    )
      withServer(whole) { user =>
        write(user.cache.resolve(s"blobs/$Sha256.remx.incomplete"), left)
        assertFetched(user.hub())
        assertEquals(user.server.calls.map(_.header("Range")).toList, ranges.toList)
        assertEquals(filesBelow(user.cache.resolve("blobs")), Set(Sha256))
      }
  }

  private val faults = Seq[(String, Call => Unit)](
    "checksum" -> (_.serve("<html>")),
    "ended after 2 of 6 bytes" -> (_.send(200, "ab")),
    "longer than" -> (_.serve("abcdefg")),
    "status 404" -> (_.answer(404)),
    "status 500" -> (_.answer(500)),
    "HF_TOKEN" -> (_.answer(401, "WWW-Authenticate" -> "Bearer")),
    "try again in" -> (_.answer(429, "Retry-After" -> "86400")),
    "redirects" -> (_.answer(302, "Location" -> "/")),
    "invalid" -> (_.answer(302, "Location" -> "file:///no/such/file"))
  )
  for ((fault, answer) <- faults)
    test(s"a failed download says '$fault', and leaves the former file alone") {
      withServer(answer) { user =>
        val former = write(tempDir().resolve("weights"), "former")
        assertRefused[MXNetError](fault, user.server.address)(
          model.saveTo(former.getParent, user.hub(), overwrite = true)
        )
        assertEquals((filesBelow(former.getParent), Files.readString(former)), (Set("weights"), "former"))
      }
    }

  test("a token goes to the hub, and never follows a redirect") {
    closing(new MockServer(whole)) { storage =>
      val redirects =
        inTurn(_.answer(307, "Location" -> "/moved"), _.answer(302, "Location" -> storage.address))
      withServer(redirects) { user =>
        assertFetched(user.hub("HF_TOKEN" -> "hf_secret"))
        val sent = (user.server.calls ++ storage.calls).map(_.header("Authorization"))
        assertEquals(sent, Seq(Some("Bearer hf_secret"), None, None))
      }
    }
  }

  test("HF_HOME holds the cache and the token of a login") {
    withServer(whole) { user =>
      val home = write(user.home.resolve("elsewhere/token"), "hf_saved\n").getParent
      assert(weights(user.hub("HF_HOME" -> "~/elsewhere")).startsWith(home.resolve("hub")))
      assertEquals(user.server.calls.flatMap(_.header("Authorization")), Seq("Bearer hf_saved"))
    }
  }

  test("a password or a token is used, and never printed") {
    withServer(_.answer(403)) { user =>
      val settings = Seq(
        "HF_ENDPOINT" -> s"http://me:secret%40@${user.server.host}",
        "HF_ENDPOINT" -> s"http://me:secret@${user.server.host}/a b",
        "HF_ENDPOINT" -> s"me:secret@${user.server.host}",
        "HTTP_PROXY" -> s"socks5://me:secret@${user.server.host}",
        "HF_TOKEN" -> "secret\nline"
      )
      for (setting <- settings) {
        val failure = intercept[RuntimeException](weights(user.hub(setting)))
        assert(!failure.getMessage.contains("secret") && failure.getCause == null, failure)
      }
      assertEquals(
        user.server.calls.flatMap(_.header("Authorization")).distinct,
        Seq("Basic bWU6c2VjcmV0QA==")
      )
    }
  }

  test("the environment's proxy is used, except for the hosts of NO_PROXY") {
    closing(new MockServer(whole)) { proxy =>
      withServer(_.answer(404)) { user =>
        val variable = "HTTP_PROXY" -> s"me:secret%40@${proxy.host}"
        assertRefused[MXNetError]("404")(weights(user.hub(variable, "no_proxy" -> "example.org, 127.0.0.1")))
        assertEquals(user.server.calls.flatMap(_.header("Proxy-Authorization")), Nil)
        assertFetched(user.hub(variable))
        assertEquals(
          proxy.calls.map(call => call.target -> call.header("Proxy-Authorization")),
          Seq(s"${user.server.address}/owner/name/resolve/$Commit/weights" -> Some("Basic bWU6c2VjcmV0QA=="))
        )
      }
    }
  }
}
