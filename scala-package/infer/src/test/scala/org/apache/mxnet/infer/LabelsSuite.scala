package org.apache.mxnet.infer

import java.io.RandomAccessFile
import java.nio.charset.StandardCharsets.{ISO_8859_1, UTF_16, UTF_16LE, UTF_8}

import org.apache.mxnet.internal.closing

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

  test("a list past a limit is refused, and a huge file is not read to its end") {
    assertEquals(parse("a\n" * 1000000).size, 1000000)
    assertRefused[IllegalArgumentException]("names.txt", "1000000 lines")(parse("a\n" * 1000001))
    val folder = tempDir()
    val (prefix, file) = (TestModels.blobDetector(folder), folder.resolve("synset.txt"))
    closing(new RandomAccessFile(file.toFile, "rw"))(_.setLength(3L << 30))
    assertRefused[IllegalArgumentException]("synset.txt", "16 MiB")(Labels.read(file))
    assertRefused[IllegalArgumentException]("synset.txt", "16 MiB")(
      Detector.open(prefix, defaults.withSize(4, 4))
    )
  }

  test("another encoding is refused by name") {
    for (charset <- Seq(ISO_8859_1, UTF_16, UTF_16LE))
      assertRefused[IllegalArgumentException]("names.txt", "UTF-8")(
        Labels.parse("café\n".getBytes(charset), "names.txt")
      )
  }
}
