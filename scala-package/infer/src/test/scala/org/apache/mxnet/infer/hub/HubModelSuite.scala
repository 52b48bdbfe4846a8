package org.apache.mxnet.infer.hub

import java.nio.charset.StandardCharsets.ISO_8859_1
import java.nio.file.{Files, Path}
import java.security.MessageDigest

import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.OnnxModels
import org.apache.mxnet.infer.families.{NetworkFamily, OnnxFamily}

class HubModelSuite extends HubSpec {
  private def serving(repository: Path)(call: Call): Unit = {
    val file = repository.resolve(call.target.split("/", 6).last)
    if (!Files.isRegularFile(file))
      call.answer(404, "X-Error-Code" -> "EntryNotFound", "X-Repo-Commit" -> Commit)
    else {
      val content = Files.readAllBytes(file)
      val checksum = MessageDigest.getInstance("SHA-256").digest(content).map("%02x".format(_)).mkString
      call.serve(new String(content, ISO_8859_1), "ETag" -> checksum, "X-Repo-Commit" -> Commit)
    }
  }

  private def fetch(repository: Path, location: String) = withServer(serving(repository)) { user =>
    val found = HubModel.parse(location).fetch(user.hub())
    assertEquals(HubModel.parse(location).fetch(user.hub("HF_HUB_OFFLINE" -> "1")), found)
    (found.family, filesBelow(user.cache.resolve(s"snapshots/$Commit")))
  }

  test("an address names a repository, a revision and a file") {
    val addresses = Seq("hf://a/b", "hf://a/b@v1.0/onnx/c.onnx", "hf://a/b@refs/pr/2/c", "hf://a/b@x%2Fy/")
    val parts = Seq(("main", ""), ("v1.0", "onnx/c.onnx"), ("refs/pr/2", "c"), ("x/y", ""))
    assertEquals(
      addresses.map(HubModel.parse),
      parts.map { case (revision, path) => HubModel("a/b", revision, path) }
    )
  }

  test("only the files of the model that will run are fetched, and they serve offline") {
    val repository = tempDir()
    OnnxModels.arithmetic(repository.resolve("onnx/model.onnx"))
    write(repository.resolve("model.safetensors"), "weights")
    write(repository.resolve("config.json"), """{"model_type": "vit"}""")
    val exported = (OnnxFamily("onnx/model.onnx"), Set("config.json", "onnx/model.onnx", "onnx/shift.data"))
    assertEquals(
      fetch(repository, "hf://owner/name"),
      (NetworkFamily(), Set("config.json", "model.safetensors"))
    )
    assertEquals(fetch(repository, "hf://owner/name/onnx/model.onnx"), exported)

    write(repository.resolve("config.json"), """{"model_type": "bert"}""")
    assertEquals(fetch(repository, "hf://owner/name"), exported)
    Files.delete(repository.resolve("onnx/model.onnx"))
    assertRefused[MXNetError]("hf://owner/name", "'bert'", "optimum-cli")(
      fetch(repository, "hf://owner/name")
    )
  }
}
