package org.apache.mxnet.infer.hub

import java.nio.file.{Files, Path}

import org.apache.mxnet.MXNetError
import org.apache.mxnet.internal.closing

class SnapshotSuite extends HubSpec {
  private val Offline = "HF_HUB_OFFLINE" -> "1"

  private def repository(commit: String)(call: Call): Unit =
    if (call.target.endsWith("absent"))
      call.answer(404, "X-Error-Code" -> "EntryNotFound", "X-Repo-Commit" -> commit)
    else call.serve(Content, "ETag" -> s"""W/"$GitSha1"""", "X-Repo-Commit" -> commit)

  private def read(hub: Hub, name: String = "config.json") =
    Files.readString(hub.snapshot("owner/name").file(name))

  test("files, absent files and the revision are recorded as Python's client records them") {
    withServer(repository(Commit)) { user =>
      for (hub <- Seq(user.hub(), user.hub(Offline))) {
        val snapshot = hub.snapshot("owner/name", "refs/pr/1")
        assertEquals(snapshot.file("onnx/a b.onnx"), user.cache.resolve(s"snapshots/$Commit/onnx/a b.onnx"))
        assertEquals(snapshot.optionalFile("absent"), None)
        assertRefused[MXNetError]("absent of owner/name@refs/pr/1")(snapshot.file("absent"))
      }
      val file = "refs%2Fpr%2F1/onnx/a%20b.onnx"
      assertEquals(user.requests, Seq(s"HEAD $file", s"GET $file", "HEAD refs%2Fpr%2F1/absent"))
      assertEquals(
        filesBelow(user.cache),
        Set(
          s"blobs/$GitSha1",
          s"snapshots/$Commit/onnx/a b.onnx",
          s".no_exist/$Commit/absent",
          s".etags/$Commit/onnx/a b.onnx",
          "refs/refs/pr/1"
        )
      )
      assertEquals(Files.readString(user.cache.resolve("refs/refs/pr/1")), Commit)
    }
  }

  test("a damaged file is noticed in a cache that was copied without its links") {
    withServer(repository(Commit)) { user =>
      val file = user.hub().snapshot("owner/name").file("config.json")
      Files.delete(file)
      Files.delete(user.cache.resolve(s"blobs/$GitSha1"))
      write(file, Content)
      assertEquals(read(user.hub(Offline)), Content)
      write(file, Content.reverse)
      assertRefused[MXNetError]("damaged")(read(user.hub(Offline)))
      assertEquals(read(user.hub()), Content)
    }
  }

  test("a cache that Python's client filled serves while the hub is down, without a wait") {
    assumeSymbolicLinks()
    withServer(_.answer(503)) { user =>
      write(user.cache.resolve("refs/main"), Commit)
      write(user.cache.resolve(s"blobs/$GitSha1"), Content)
      val folder = Files.createDirectories(user.cache.resolve(s"snapshots/$Commit"))
      Files.createSymbolicLink(folder.resolve("config.json"), Path.of(s"../../blobs/$GitSha1"))
      val snapshot = user.hub().snapshot("owner/name")
      assertEquals(Files.readString(snapshot.file("config.json")), Content)
      assertEquals(snapshot.optionalFile("absent"), None)
      assertEquals(user.pauses.size, 0)
      assertRefused[MXNetError]("not in the cache")(
        user.hub(Offline).snapshot("owner/other").optionalFile("x")
      )
    }
  }

  test("an outage is not taken for an absent file") {
    withServer(inTurn(repository(Commit), repository(Commit), _.answer(503))) { user =>
      val snapshot = user.hub().snapshot("owner/name")
      snapshot.file("config.json")
      assertRefused[MXNetError]("503")(snapshot.optionalFile("preprocessor_config.json"))
    }
  }

  test("a damaged file is never served") {
    withServer(repository(Commit)) { user =>
      Files.writeString(user.hub().snapshot("owner/name").file("config.json"), "abcdeX")
      assertRefused[MXNetError]("damaged")(read(user.hub(Offline)))
      assertEquals(read(user.hub()), Content)
    }
  }

  test("all files come from one commit, though the branch moves") {
    val moved: Call => Unit = call => repository(if (call.target.contains(Commit)) Commit else "b" * 40)(call)
    withServer(inTurn(repository(Commit), moved)) { user =>
      val snapshot = user.hub().snapshot("owner/name")
      assertEquals(snapshot.file("first").getParent, snapshot.file("second").getParent)
      assertEquals(user.requests.last, s"HEAD $Commit/second")
      assertEquals(user.hub().snapshot("owner/name").file("first").getParent.getFileName.toString, "b" * 40)
    }
  }

  test("a large file is described by the hub and sent by its storage") {
    closing(new MockServer(_.serve(Content, "ETag" -> "other"))) { storage =>
      val headers = Seq("X-Linked-Etag" -> Sha256, "X-Linked-Size" -> "6", "X-Repo-Commit" -> Commit)
      withServer(_.answer(302, headers :+ ("Location" -> storage.address): _*)) { user =>
        assertEquals(read(user.hub()), Content)
        assertEquals(
          (filesBelow(user.cache.resolve("blobs")), storage.calls.map(_.method)),
          (Set(Sha256), Seq("GET"))
        )
      }
    }
  }

  test("no name, from the user or from the server, leads out of the cache") {
    withServer(_.serve(Content, "ETag" -> "../x", "X-Repo-Commit" -> Commit)) { user =>
      assertRefused[MXNetError]("ETag")(read(user.hub()))
      assertRefused[IllegalArgumentException]("../x")(read(user.hub(), "../x"))
      assertRefused[IllegalArgumentException]("owner/name")(user.hub().snapshot("../name").file("x"))
      assertRefused[IllegalArgumentException]("revision")(user.hub().snapshot("owner/name", "/x").file("x"))
      assertEquals(filesBelow(user.home), Set.empty[String])
    }
  }
}
