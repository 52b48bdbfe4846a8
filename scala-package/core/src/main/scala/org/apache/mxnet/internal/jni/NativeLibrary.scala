package org.apache.mxnet.internal.jni

import java.io.{BufferedOutputStream, IOException, OutputStream}
import java.nio.charset.StandardCharsets.ISO_8859_1
import java.nio.file.{Files, Path, Paths}
import java.util.{Locale, Properties}

import scala.util.Try

import org.apache.mxnet.MXNetError
import org.apache.mxnet.internal.closing
import org.apache.mxnet.internal.files.Draft
import org.apache.mxnet.internal.settings.Settings

/** Loads the engine, once for each class loader: from `remx.native.path`, or else from inside the jar. */
private[mxnet] object NativeLibrary {
  private val fileName = System.mapLibraryName("remx")

  /** A failure is kept, so that every later call reports the real cause. */
  private lazy val outcome: Try[Unit] = Try {
    Settings.text("remx.native.path") match {
      case Some(path) => loadNamed(Paths.get(path).toAbsolutePath)
      case None => loadCopy(bundled(hostPlatform))
    }
    configureEngine()
    GpuNatives.configure(
      Settings.text("remx.cuda.path").orNull,
      Settings.text("remx.cuda.cache").orNull,
      Settings.text("remx.cuda.precision").orNull
    )
  }

  /** Written by stage-native.sh. */
  private lazy val index: Properties = {
    val stream = resource("index.properties").getOrElse {
      throw new MXNetError("this remx jar was built without its engine: build it with `make package`")
    }
    val properties = new Properties
    closing(stream)(properties.load(_))
    properties
  }

  def ensureLoaded(): Unit = outcome.get

  /** A later call changes only the cap. */
  def configureEngine(): Unit =
    EngineNatives.configure(Settings.threads, Settings.isa.orNull, Settings.maxBytes)

  /** Writes this platform's library into `folder`, for `remx.native.path` to name, and returns the file. */
  def copyTo(folder: Path): Path = {
    val file = folder.resolve(fileName)
    Draft.replace(file)(_.write(bundled(hostPlatform)))
    file
  }

  private def bundled(platform: String)(out: OutputStream): Unit = {
    val name = s"$platform/$fileName"
    resource(name) match {
      case Some(whole) => closing(whole)(_.transferTo(out))
      case None =>
        val packed = resource(s"$name.packed").getOrElse(throw absent(platform))
        closing(packed)(PackedLibrary.unpack(_, resource(_).getOrElse(throw absent(platform)), out))
    }
  }

  private def absent(platform: String): MXNetError = {
    val built = index.getProperty("platforms").trim.split(' ').toSeq
    new MXNetError(
      if (built.contains(platform))
        s"this remx-core jar is for another platform: use the one with the classifier $platform, or with none"
      else
        s"this remx jar has no engine for $platform. It was built only for: ${built.mkString(" ")}. " +
          "Run `make install` in remx's sources on this platform to build a jar for it, or build the library " +
          s"with `cargo build --release` and name it with -Dremx.native.path=target/release/$fileName"
    )
  }

  private def resource(name: String) = Option(getClass.getResourceAsStream(s"/org/apache/mxnet/native/$name"))

  /** The name of the jar's folder for a system, as stage-native.sh spells it. */
  def platformName(osName: String, osArch: String, musl: Boolean): String = {
    val os = osName.toLowerCase(Locale.ROOT) match {
      case "linux" if musl => "linux-musl"
      case name if name.startsWith("mac") => "macos"
      case name if name.startsWith("windows") => "windows"
      case name => name
    }
    val arch =
      Map("amd64" -> "x86_64", "arm64" -> "aarch64", "ppc64le" -> "powerpc64le").getOrElse(osArch, osArch)
    s"$os-$arch"
  }

  private def hostPlatform: String = {
    val mappings = Paths.get("/proc/self/maps")
    val musl = Files.isReadable(mappings) && Files.readString(mappings, ISO_8859_1).contains("/ld-musl-")
    platformName(sys.props("os.name"), sys.props("os.arch"), musl)
  }

  private def loadNamed(path: Path): Unit = {
    val file = if (Files.isDirectory(path)) path.resolve(fileName) else path
    if (!Files.isRegularFile(file)) throw new MXNetError(s"remx.native.path: there is no file $file")
    try load(file)
    catch {
      // The JVM gives each file to one class loader only.
      case taken: UnsatisfiedLinkError if String.valueOf(taken.getMessage).contains("another classloader") =>
        loadCopy(Files.copy(file, _))
      case cause: UnsatisfiedLinkError => throw failure(s"remx.native.path: cannot load $file", cause)
    }
  }

  /** A copy with a name of its own cannot collide with another class loader's or another JVM's. */
  private def loadCopy(library: OutputStream => Unit): Unit = {
    val folder =
      Paths.get(Settings.text("remx.native.dir").getOrElse(sys.props("java.io.tmpdir"))).toAbsolutePath
    try {
      if (!Files.isDirectory(folder)) Files.createDirectories(folder)
      Draft.removeAbandoned(folder)
      // Loading a file ends our locks on it, so an empty draft holds the lock on the copy's behalf.
      closing(Draft.in(folder)) { draft =>
        unpackAndLoad(library, Files.createTempFile(folder, s"${draft.file.getFileName}-", s"-$fileName"))
      }
    } catch {
      case cause @ (_: IOException | _: UnsatisfiedLinkError) =>
        val advice = "set -Dremx.native.dir to a folder that is writable and allows execution"
        throw failure(s"cannot unpack and load the remx engine in $folder; $advice", cause)
    }
  }

  /** Windows cannot delete a loaded library; a later start removes it. */
  private def unpackAndLoad(library: OutputStream => Unit, file: Path): Unit =
    try {
      closing(new BufferedOutputStream(Files.newOutputStream(file), 1 << 16))(library)
      load(file)
    } finally file.toFile.delete()

  private def load(file: Path): Unit = {
    System.load(file.toString)
    val expected = index.getProperty("buildId")
    val found =
      try EngineNatives.buildId()
      catch { case _: UnsatisfiedLinkError => "none" }
    if (found != expected) {
      throw new MXNetError(
        s"$file is from another build: its build id is $found, and this jar needs $expected"
      )
    }
    EngineNatives.keepLoaded(file.toRealPath().toString)
  }

  private def failure(message: String, cause: Throwable): Throwable =
    new MXNetError(s"$message ($cause)").initCause(cause)
}
