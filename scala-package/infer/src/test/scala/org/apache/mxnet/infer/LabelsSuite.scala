package org.apache.mxnet.infer

import java.nio.charset.StandardCharsets.{ISO_8859_1, UTF_16, UTF_16LE, UTF_8}

class LabelsSuite extends InferSpec {
  private def parse(text: String) = Labels.parse(text.getBytes(UTF_8), "names.txt")

  test("files as editors save them give the same labels") {
    val texts = Seq(
      "cat\ncafé, au lait",
      "\uFEFFcat\r\ncafé, au lait\r\n",
      "cat\rcafé, au lait\r",
      " cat\t\ncafé, au lait \n\n \n"
    )
    texts.foreach(text => assertEquals(parse(text), Vector("cat", "café, au lait")))
  }

  test("a blank line that would shift the classes is refused") {
    assertRefused[IllegalArgumentException]("names.txt", "line 2")(parse("cat\n\ndog\n"))
    assertRefused[IllegalArgumentException]("names.txt", "empty")(parse("\n\n"))
  }

  test("another encoding is refused by name") {
    for (charset <- Seq(ISO_8859_1, UTF_16, UTF_16LE))
      assertRefused[IllegalArgumentException]("names.txt", "UTF-8")(
        Labels.parse("café\n".getBytes(charset), "names.txt")
      )
  }
}
