package org.apache.mxnet

import java.io.{ByteArrayOutputStream, InputStream, IOException}
import java.nio.file.{Files, Path}
import java.util.Arrays

import scala.sys.process.Process

import org.apache.mxnet.internal.jni.PackedLibrary

class PackedLibrarySuite extends RemxSuite {
  private def unpacked(packed: InputStream)(open: String => InputStream): Array[Byte] = {
    val library = new ByteArrayOutputStream
    try PackedLibrary.unpack(packed, open, library)
    finally packed.close()
    library.toByteArray
  }

  test("a library is packed against the Linux one, and unpacks only with that") {
    val staged = tempDir()
    def stage(platform: String, name: String, bytes: Array[Byte]) =
      Files.write(Files.createDirectories(staged.resolve(platform)).resolve(name), bytes)
    val base = new Array[Byte](100000)
    new java.util.Random(1).nextBytes(base)
    val library = base.drop(50000) ++ Array[Byte](1, 2, 3) ++ base.take(50000)
    val baseFile = stage("linux-x86_64", "libremx.so", base)
    val file = stage("windows-x86_64", "remx.dll", library)
    val withoutBase = stage("macos-aarch64", "libremx.dylib", library)

    val launch =
      Seq(Path.of(sys.props("java.home"), "bin", "java").toString, "-cp", sys.props("java.class.path"))
    Process(launch ++ ChildJvm.QuickStart :+ s"$checkout/scripts/PackLibraries.java" :+ staged.toString).!!
    assertEquals(Seq(baseFile, file, withoutBase).map(Files.exists(_)), Seq(true, false, true))
    val packed = file.resolveSibling("remx.dll.packed")
    assert(Files.size(packed) < 1000, Files.size(packed))

    def result = unpacked(Files.newInputStream(packed))(name => Files.newInputStream(staged.resolve(name)))
    assert(Arrays.equals(result, library))
    Files.write(baseFile, base.updated(7, (base(7) + 1).toByte))
    assert(intercept[IOException](result).getMessage.contains("does not fit linux-x86_64"))
  }

  test("each packed library of a release is the one that was built") {
    def bundled(name: String) = getClass.getResourceAsStream(s"/org/apache/mxnet/native/$name")
    val libraries = for {
      platform <- Option(checkout.resolve("target/libraries").toFile.listFiles).toSeq.flatten
      library <- Option(platform.listFiles).toSeq.flatten
      packed <- Option(bundled(s"${platform.getName}/${library.getName}.packed"))
    } yield library.toPath -> packed
    assume(libraries.nonEmpty, "this is not a release's jar")
    for ((library, packed) <- libraries)
      assert(Arrays.equals(unpacked(packed)(bundled), Files.readAllBytes(library)), library)
  }
}
