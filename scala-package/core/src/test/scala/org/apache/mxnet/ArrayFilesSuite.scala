package org.apache.mxnet

import java.nio.charset.StandardCharsets.ISO_8859_1
import java.nio.file.attribute.PosixFilePermissions
import java.nio.file.{Files, Path, Paths}
import java.util.zip.ZipFile

import scala.util.Try

import org.apache.mxnet.Compat.Converters._

/** The fixtures are NumPy's and safetensors' own, from make_array_files.py. */
class ArrayFilesSuite extends ScopedSuite {
  private val extremes = Map(
    "int8" -> "-128.0,1.0,127.0",
    "int16" -> "-32768.0,1.0,32767.0",
    "int32" -> "-2147483648.0,1.0,2147483647.0",
    "int64" -> "-9223372036854775808.0,1.0,9223372036854775807.0",
    "uint8" -> "0.0,1.0,255.0",
    "uint16" -> "0.0,1.0,65535.0",
    "uint32" -> "0.0,1.0,4294967295.0",
    "uint64" -> "0.0,1.0,18446744073709551615.0",
    "bool" -> "0.0,1.0,1.0"
  ) ++ Seq("float16", "bfloat16", "float32", "float64").map(_ -> "-1.5,1.0,256.0")

  private def fixture(name: String): Path = Paths.get(getClass.getResource(s"/array-files/$name").toURI)

  private def members(archive: Path): Map[String, Seq[Byte]] = {
    val zip = new ZipFile(archive.toFile)
    try zip.entries.asScala.map(entry => entry.getName -> zip.getInputStream(entry).readAllBytes.toSeq).toMap
    finally zip.close()
  }

  private def bytes(file: Path): Seq[Byte] = Files.readAllBytes(file).toSeq

  private def fileOf(name: String, contents: Seq[Byte], folder: Path = tempDir()): String =
    Files.write(folder.resolve(name), contents.toArray).toString

  private def npy(name: String): String = fileOf(name, members(fixture("npy-files.zip"))(name))

  private def saved(name: String, arrays: Map[String, NDArray]): Path = {
    val file = tempDir().resolve(name)
    NDArray.save(file.toString, arrays)
    file
  }

  private def loaded(file: Path): Map[String, NDArray] = NDArray.load2Map(file.toString)

  private def assertExtremes(arrays: Map[String, NDArray], names: Set[String]): Unit = assertEquals(
    arrays.map { case (name, array) => name -> array.toString },
    names.map(name => name -> s"[\n [${extremes(name)}]\n]\n<NDArray (1,3) cpu(0) $name>").toMap
  )

  test("every dtype loads from npz and safetensors, and survives each format") {
    assertExtremes(loaded(fixture("extremes.npz")), extremes.keySet - "bfloat16")
    val arrays = loaded(fixture("extremes.safetensors"))
    assertExtremes(arrays, extremes.keySet)
    for (name <- Seq("a.params", "a.SafeTensors"))
      assertExtremes(loaded(saved(name, arrays)), extremes.keySet)
  }

  test("what is saved has the bytes that NumPy and safetensors write") {
    val arrays = loaded(fixture("extremes.npz"))
    assertEquals(members(saved("a.npz", arrays)), members(fixture("extremes.npz")))
    assertEquals(bytes(saved("a.npy", Map("x" -> counting(3)))), bytes(Paths.get(npy("vector.npy"))))
    val scalar = NDArray.full(Shape(), 7f).asType(DType.BFloat16)
    assertEquals(bytes(saved("a.safetensors", Map("scalar" -> scalar))), bytes(fixture("scalar.safetensors")))
    val special = loaded(fixture("layouts.npz")).filter { case (_, array) => array.shape.length != 3 }
    for ((name, contents) <- members(saved("a.npz", special)))
      assertEquals(contents, members(fixture("layouts.npz"))(name))
  }

  test("compressed, big-endian and column-major arrays read as NumPy reads them") {
    val arrays = loaded(fixture("layouts.npz"))
    assertEquals(arrays.size, 10)
    for ((name, array) <- arrays - "scalar" - "empty") assertEquals(array, counting(2, 3, 4), name)
    assertEquals((arrays("scalar").shape, arrays("scalar").toScalar), (Shape(), 7f))
    assertEquals((arrays("empty").shape, arrays("empty").dtype), (Shape(0, 3), DType.Int16))
  }

  test("npy files of every version load, and so do arrays that were appended") {
    for (name <- Seq("vector", "version2", "version3"))
      assertEquals(NDArray.load2Map(npy(s"$name.npy")), Map(name -> counting(3)))
    assertEquals(NDArray.load2Array(npy("appended.npy")).toSeq, Seq(vector(0, 1, 2), vector(3, 4, 5)))
  }

  test("names stay as they are, a list is numbered, and a sparse array is written in full") {
    val names = Seq("a/b", "../up", "back\\slash", "quote\"\n", "größe/\ud83d\ude00", "x.npy", "")
    val arrays = names.map(_ -> counting(2, 2).toSparse()).toMap[String, NDArray]
    for (file <- Seq("a.npz", "a.safetensors")) assertEquals(loaded(saved(file, arrays)), arrays)
    val list = tempDir().resolve("list.npz")
    NDArray.save(list.toString, Seq(vector(1), vector(2)))
    assertEquals(loaded(list), Map("arr_0" -> vector(1), "arr_1" -> vector(2)))
  }

  test("a params file loads under any extension") {
    val arrays = Map("w" -> counting(2))
    for (name <- Seq("a.npz", "a.npy", "a.safetensors"))
      assertEquals(NDArray.load2Map(fileOf(name, bytes(saved("a.params", arrays)))), arrays)
  }

  test("a repeated name is no map") {
    val text =
      new String(bytes(saved("a.params", Map("one" -> vector(1), "two" -> vector(2)))).toArray, ISO_8859_1)
    val file = fileOf("a.params", text.replace("two", "one").getBytes(ISO_8859_1).toSeq)
    assertMentions(intercept[IllegalArgumentException](NDArray.load2Map(file)), "called one")
  }

  test("arrays that are not numbers are refused by their kind") {
    for (kind <- Seq("pickled", "text", "complex", "records")) {
      val file = npy(s"$kind.npy")
      assert(intercept[MXNetError](NDArray.load(file)).getMessage.stripPrefix(file).contains(kind))
    }
  }

  test("what a format cannot hold is refused, and the former file stays alone and whole") {
    val one = vector(1)
    for (
      (name, reason, save) <- Seq[(String, String, String => Unit)](
        ("a.npy", "one array", NDArray.save(_, Seq(one, one))),
        ("a.npz", "bfloat16", NDArray.save(_, Seq(one, one.asType(DType.BFloat16)))),
        ("a.npz", "cannot name", NDArray.save(_, Map("a\u0000b" -> one))),
        ("a.safetensors", "a name for each", NDArray.save(_, Seq(one))),
        ("a.safetensors", "reserves", NDArray.save(_, Map("__metadata__" -> one)))
      )
    ) {
      val file = saved(name, Map("a" -> vector(5)))
      assertMentions(intercept[MXNetError](save(file.toString)), name, reason)
      assertEquals(loaded(file), Map("a" -> vector(5)))
      assertEquals(file.getParent.toFile.list.toSeq, Seq(name))
    }
  }

  test("a truncated file is an error that names it, and a changed byte is an error or harmless") {
    val folder = tempDir()
    val arrays = Map("w" -> counting(2, 3))
    val files = Seq("a.npy", "a.npz", "a.safetensors").map(saved(_, arrays)) :+ fixture("layouts.npz")
    for (file <- files; whole = bytes(file); name = file.getFileName.toString) ResourceScope.using() {
      val values = NDArray.load2Array(file.toString).toSeq
      for (at <- whole.indices by (1 + whole.length / 400)) {
        assertMentions(intercept[MXNetError](NDArray.load(fileOf(name, whole.take(at), folder))), name)
        val changed = fileOf(name, whole.updated(at, (whole(at) ^ 4).toByte), folder)
        Try(NDArray.load2Array(changed).toSeq).fold(
          error => assert(error.isInstanceOf[MXNetError] && error.getMessage.startsWith(changed), error),
          // Only this format has checksums.
          read => if (name.endsWith(".npz")) assertEquals(read, values)
        )
      }
    }
  }

  test("saving keeps a link and the permissions") {
    assume(sys.props("os.name") == "Linux", "needs links and POSIX permissions")
    val file = saved("a.params", Map("w" -> vector(1)))
    val permissions = PosixFilePermissions.fromString("rw-r-----")
    Files.setPosixFilePermissions(file, permissions)
    val link = Files.createSymbolicLink(tempDir().resolve("link.params"), file)
    NDArray.save(link.toString, Map("w" -> vector(2)))
    assertEquals(loaded(file), Map("w" -> vector(2)))
    assertEquals(Files.getPosixFilePermissions(file), permissions)
  }
}
