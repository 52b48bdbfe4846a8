package org.apache.mxnet.cli

import java.awt.{Color, Rectangle}
import java.net.URI
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.{Files, Path}
import javax.imageio.ImageIO

import org.apache.mxnet.ChildJvm
import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.infer.JsonValue
import org.apache.mxnet.infer.TestModels._
import org.apache.mxnet.internal.closing
import org.apache.mxnet.internal.jni.NativeLibrary

class OutputFolderSuite extends CommandLineSpec {
  private def filesBelow(folder: Path): Set[String] = closing(Files.walk(folder)) { files =>
    files.iterator.asScala
      .filterNot(Files.isDirectory(_))
      .map(folder.relativize(_).asScala.mkString("/"))
      .toSet
  }

  private def isOriginal(file: Path) = Files.readAllBytes(file).sameElements(encode(twoBlobs))

  /** Runs `detect` in a JVM of its own, after the shell command `setup`. */
  private def detectAfter(setup: String, moreWords: String)(args: Any*): (Int, String) = {
    assume(sys.props("os.name") == "Linux")
    val java =
      Seq(s"${sys.props("java.home")}/bin/java", "-cp", sys.props("java.class.path")) ++ ChildJvm.QuickStart
    val command = Seq("sh", "-c", setup + "; exec \"$@\" " + moreWords, "sh") ++ java ++
      ("org.apache.mxnet.cli.Main" +: detectCall(args: _*).map(_.toString))
    val process = new ProcessBuilder(command: _*).redirectError(ProcessBuilder.Redirect.DISCARD).start()
    val out = new String(process.getInputStream.readAllBytes(), UTF_8)
    (process.waitFor(), out)
  }

  test("--out mirrors the tree, and draws the boxes") {
    val (folder, out) = (tempDir(), tempDir())
    Seq("x.png", "more/x.png", "more/y.jpg", "more/deep/z.bmp").foreach(name => photo(folder.resolve(name)))
    assertEquals(detect(folder, "--out", out).status, 0)
    assertEquals(filesBelow(out), Set("x.png", "more/x.png", "more/y.jpg", "more/deep/z.bmp.png"))
    val drawn = ImageIO.read(out.resolve("more/x.png").toFile)
    assert((17 to 23).exists(x => drawn.getRGB(x, 50) != twoBlobs.getRGB(x, 50)))
  }

  test("an existing file is replaced only with --overwrite, and the other photos are saved") {
    val folder = tempDir()
    Seq("a.png", "b.png").foreach(name => photo(folder.resolve(name)))
    val kept = photo(folder.resolve("keep/a.png"))
    val outcome = detect(folder, "--out", kept.getParent)
    assert(outcome.status == 1 && outcome.err.contains("--overwrite") && isOriginal(kept), outcome)
    assertEquals(filesBelow(kept.getParent), Set("a.png", "b.png"))
    assertEquals(detect(folder, "--out", kept.getParent, "--overwrite").status, 0)
    assert(!isOriginal(kept))
  }

  test("a numbered name takes neither another photo's name nor an existing file") {
    val (folder, out) = (tempDir(), tempDir())
    val photos = Seq("one/a.png", "two/a.png", "two/a-2.png").map(name => photo(folder.resolve(name)))
    val existing = photo(out.resolve("a-3.png"))
    assertEquals(detect(photos ++ Seq("--out", out): _*).status, 1)
    assert(isOriginal(existing) && filesBelow(out) == Set("a.png", "a-2.png", "a-3.png"))
  }

  test("--overwrite replaces no input, and writes through no link") {
    assumeSymbolicLinks()
    val (folder, out) = (tempDir(), tempDir())
    val photos = Seq("soft.png", "hard.png", "other.png").map(name => photo(folder.resolve(name)))
    val bystander = photo(tempDir().resolve("bystander.png"))
    Files.createSymbolicLink(out.resolve("soft.png"), photos(0))
    Files.createLink(out.resolve("hard.png"), photos(1))
    Files.createSymbolicLink(out.resolve("other.png"), bystander)
    for (place <- Seq(out, folder)) assertEquals(detect(folder, "--out", place, "--overwrite").status, 0)
    assert((photos :+ bystander).forall(isOriginal))
    assertEquals(filesBelow(out), Set("soft.png", "soft-2.png", "hard.png", "hard-2.png", "other.png"))
  }

  test("a failed write leaves the former file whole, and no draft") {
    val (file, former) = (photo(tempDir().resolve("a.png")), photo(tempDir().resolve("a.png")))
    val library = NativeLibrary.copyTo(tempDir())
    val setup = s"ulimit -f 1; export JDK_JAVA_OPTIONS='-XX:-UsePerfData -Dremx.native.path=$library'"
    val (status, out) = detectAfter(setup, "")(file, "--out", former.getParent, "--overwrite")
    assert(status == 1 && out.contains("2 objects") && isOriginal(former), out)
    assertEquals(filesBelow(former.getParent), Set("a.png"))
  }

  test("names outside ASCII are found, printed and saved under LC_ALL=C") {
    val (folder, out) = (tempDir(), tempDir())
    val escaped = "%C3%A9t%C3%A9/caf%C3%A9.png"
    photo(Path.of(URI.create(s"${folder.toUri}$escaped")))
    val setup = s"export LC_ALL=C; cd $folder"
    val (status, lines) = detectAfter(setup, "*/*.png")(folder, "--json", "--out", out)
    val names = lines.split("\n").toSeq.map(JsonValue.parse(_)("image").str)
    assertEquals((status, names), (0, Seq(s"$folder/été/café.png", "été/café.png")))
    assert(Files.exists(Path.of(URI.create(s"${out.toUri}$escaped"))))
  }

  test("a working folder that the locale cannot spell is refused, and nothing is written") {
    val folder = tempDir()
    photo(Path.of(URI.create(s"${folder.toUri}%C3%A9t%C3%A9/a.png")))
    assertEquals(detectAfter(s"export LC_ALL=C; cd $folder/*", "")("a.png", "--out", "boxes")._1, 2)
    assertEquals(folder.toFile.list.length, 1)
  }

  test("a photo larger than the heap comes out as it does on a large heap") {
    val (folder, strips, whole) = (tempDir(), tempDir(), tempDir())
    val large = picture(3000, 2000, Color.RED -> new Rectangle(400, 300, 200, 1400))
    for (format <- Seq("png", "jpg")) Files.write(folder.resolve(s"a.$format"), encode(large, format))
    assertEquals(detect(folder, "--out", whole).status, 0)
    assertEquals(detectAfter("export JDK_JAVA_OPTIONS=-Xmx16m", "")(folder, "--out", strips)._1, 0)
    for (name <- Seq("a.png", "a.jpg"))
      assert(
        Files.readAllBytes(strips.resolve(name)).sameElements(Files.readAllBytes(whole.resolve(name))),
        name
      )
  }
}
