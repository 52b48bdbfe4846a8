package org.apache.mxnet

import java.io.File
import java.lang.ref.WeakReference
import java.net.{URL, URLClassLoader}
import java.nio.charset.StandardCharsets.ISO_8859_1
import java.nio.file.{Files, Paths}

import scala.util.Try

import org.apache.mxnet.internal.jni.{EngineNatives, Native, NativeLibrary}
import org.apache.mxnet.internal.settings.{LinuxMemory, Settings}

/** Prints a sum, or else the failure of two attempts. */
object SumProgram {
  def sum(): String = ResourceScope.using()(s"sum ${(NDArray.ones(1) + 1f).toScalar}")

  def main(args: Array[String]): Unit = println(Try(sum()).orElse(Try(sum())).fold(_.toString, identity))
}

/** Runs `SumProgram` in three class loaders. The last hides where resources lie, as a nested jar does. */
object ClassLoadersProgram {
  def main(args: Array[String]): Unit = {
    val path = sys.props("java.class.path").split(File.pathSeparator).map(Paths.get(_).toUri.toURL)
    val parent = ClassLoader.getPlatformClassLoader
    val streamsOnly = new URLClassLoader(path, parent) {
      override def getResource(name: String): URL = null
      override def getResourceAsStream(name: String) = Option(findResource(name)).map(_.openStream).orNull
    }
    for (loader <- Seq(new URLClassLoader(path, parent), new URLClassLoader(path, parent), streamsOnly)) {
      println(loader.loadClass("org.apache.mxnet.SumProgram").getMethod("sum").invoke(null))
    }
  }
}

/** Lets the JVM collect an engine's class loader, and says whether its file is still mapped. */
object UnloadingProgram {
  def main(args: Array[String]): Unit = {
    def use(): WeakReference[ClassLoader] = {
      val path = sys.props("java.class.path").split(File.pathSeparator).map(Paths.get(_).toUri.toURL)
      val loader = new URLClassLoader(path, ClassLoader.getPlatformClassLoader)
      loader.loadClass("org.apache.mxnet.internal.jni.NativeLibrary").getMethod("ensureLoaded").invoke(null)
      new WeakReference(loader)
    }
    val loader = use()
    for (_ <- 1 to 10) {
      System.gc()
      Thread.sleep(20)
    }
    val isMapped = Files.readString(Paths.get("/proc/self/maps"), ISO_8859_1).contains("libremx.so")
    println(s"collected: ${loader.get == null}, mapped: $isMapped")
  }
}

/** Crosses JNI with every kind of argument and result. */
object CheckedJniProgram {
  def main(args: Array[String]): Unit = {
    val suites = Seq(classOf[NDArraySuite], classOf[SparseNDArraySuite], classOf[SerializationSuite])
    println(s"failures: ${org.junit.runner.JUnitCore.runClasses(suites: _*).getFailures}")
  }
}

class LoaderSuite extends RemxSuite {
  private val quick = ChildJvm.QuickStart

  private def outputWith(flags: String*): String = ChildJvm.run(SumProgram, quick ++ flags).trim

  test("JVMs that start at once load it, print nothing, and leave no file") {
    val folder = tempDir()
    assertEquals(
      Threads.inParallel(4)(_ => outputWith(s"-Djava.io.tmpdir=$folder")),
      Vector.fill(4)("sum 2.0")
    )
    assertEquals(namesIn(folder), Nil)
  }

  test("several class loaders load it, from the jar or from one named file") {
    val folder = tempDir().resolve("new folder")
    for (flags <- Seq(Nil, Seq(s"-Dremx.native.path=${NativeLibrary.copyTo(tempDir())}"))) {
      val output = ChildJvm.run(ClassLoadersProgram, quick ++ flags :+ s"-Dremx.native.dir=$folder")
      assertEquals(output.linesIterator.count(_ == "sum 2.0"), 3, output)
      assertEquals(namesIn(folder), Nil)
    }
  }

  test("an engine stays mapped once its class loader is collected") {
    assume(sys.props("os.name") == "Linux", "it reads /proc")
    assertEquals(ChildJvm.run(UnloadingProgram, quick).trim, "collected: true, mapped: true")
  }

  test("an unusable folder is an error that names remx.native.dir, and a prepared library needs none") {
    val library = NativeLibrary.copyTo(tempDir())
    val unusable = s"-Dremx.native.dir=${library.resolve("below a file")}"
    val output = outputWith(unusable)
    assert(output.startsWith("org.apache.mxnet.MXNetError") && output.contains("-Dremx.native.dir"), output)
    assertEquals(outputWith(unusable, s"-Dremx.native.path=${library.getParent}"), "sum 2.0")
  }

  test("a library from another build, and a file that is none, are refused") {
    assume(sys.props("os.name") == "Linux", "other systems check a library's signature first")
    val library = NativeLibrary.copyTo(tempDir())
    val (id, otherId) = (Native.call(EngineNatives.buildId()), "remx-build-0123456789abcdef")
    Files.writeString(library, Files.readString(library, ISO_8859_1).replace(id, otherId), ISO_8859_1)
    val output = outputWith(s"-Dremx.native.path=$library")
    assert(output.contains(id) && output.contains(otherId), output)
    Files.writeString(library, "no library")
    assert(outputWith(s"-Dremx.native.path=$library").contains("MXNetError: remx.native.path: cannot load"))
  }

  test("another platform is told what the jar has, and how to build its own") {
    val output = outputWith("-Dos.arch=sparcv9")
    assert(output.contains("-sparcv9. It was built only for: ") && output.contains("make install"), output)
  }

  test("platforms are named as in the jar") {
    assertEquals(NativeLibrary.platformName("Linux", "amd64", musl = false), "linux-x86_64")
    assertEquals(NativeLibrary.platformName("Linux", "aarch64", musl = true), "linux-musl-aarch64")
    assertEquals(NativeLibrary.platformName("Mac OS X", "aarch64", musl = false), "macos-aarch64")
    assertEquals(NativeLibrary.platformName("Windows 11", "amd64", musl = false), "windows-x86_64")
  }

  test("a bad property is named with its value") {
    for ((property, value) <- Seq("remx.threads" -> "-3", "remx.isa" -> "sse9", "remx.maxBytes" -> "lots")) {
      val output = outputWith(s"-D$property=$value")
      assert(output.contains(property) && output.contains(value), output)
    }
  }

  test("sizes take units, and the default cap leaves room for the heap") {
    assertEquals(
      Seq("1000", "2k", "512M", "4GiB").map(Settings.parseSize),
      Seq(1000L, 2048L, 512L << 20, 4L << 30)
    )
    Seq("0", "-1", "1.5g", "99999999999t").foreach(size =>
      intercept[IllegalArgumentException](Settings.parseSize(size))
    )
    assertEquals(Settings.defaultMaxBytes(memory = 2000, heap = 500), 1200L)
    assertEquals(Settings.defaultMaxBytes(memory = 2000, heap = 4000), 250L)
  }

  test("without jdk.management, the memory is the least that Linux and its control groups allow") {
    def limit(files: (String, String)*): Option[Long] = {
      val root = tempDir()
      for ((name, text) <- files :+ ("proc/meminfo" -> "MemTotal:     8 kB\nMemFree:  1 kB")) {
        Files.createDirectories(root.resolve(name).getParent)
        Files.writeString(root.resolve(name), s"$text\n")
      }
      LinuxMemory.limit(root)
    }
    val (groups, mount) = ("proc/self/cgroup", "sys/fs/cgroup")
    assertEquals(limit(), Some(8192L))
    assertEquals(
      limit(groups -> "0::/a/b", s"$mount/a/b/memory.max" -> "max", s"$mount/a/memory.max" -> "99"),
      Some(99L)
    )
    assertEquals(
      limit(groups -> "4:memory:/docker/a", s"$mount/memory/memory.limit_in_bytes" -> "77"),
      Some(77L)
    )
  }

  test("the JVM's JNI checks have nothing to say") {
    val output = ChildJvm.run(CheckedJniProgram, quick :+ "-Xcheck:jni")
    assert(
      output.contains("failures: []") && !output.contains("JNI") && !output.contains("in native method"),
      output
    )
  }
}
