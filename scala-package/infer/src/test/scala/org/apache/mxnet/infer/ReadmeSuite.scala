package org.apache.mxnet.infer

import java.nio.file.Files

class ReadmeSuite extends InferSpec {
  private def statements(code: String) = code.split("\n").toVector.map(_.trim).filter(_.nonEmpty)

  for ((language, file) <- Seq("scala" -> "ScalaSnippet.scala", "java" -> "JavaSnippet.java"))
    test(s"the README's $language snippet is the one that is compiled") {
      val compiled =
        statements(Files.readString(checkout.resolve(s"scala-package/infer/src/test/$language/readme/$file")))
      val blocks =
        s"(?s)```$language\n(.*?)```".r.findAllMatchIn(Files.readString(checkout.resolve("README.md")))
      val shown =
        blocks.map(_.group(1)).find(_.contains("org.apache.mxnet.infer")).getOrElse(fail("no snippet"))
      val (imports, body) = statements(shown).partition(_.startsWith("import "))
      assertEquals(imports, compiled.filter(_.startsWith("import ")))
      // The snippet is the body of the file's one method.
      assertEquals(body, compiled.dropWhile(!_.contains("run()")).drop(1).dropRight(2))
    }
}
