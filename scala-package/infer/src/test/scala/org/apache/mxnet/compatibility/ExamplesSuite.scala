package org.apache.mxnet.compatibility

import java.io.{DataOutputStream, File}
import java.nio.file.{Files, Path, Paths}
import java.util.zip.GZIPOutputStream
import javax.tools.ToolProvider

import scala.sys.process.Process

import org.apache.mxnet.RemxSuite

/** Compiles the programs in examples/, and runs each in a JVM of its own. */
class ExamplesSuite extends RemxSuite {
  private val examples = checkout.resolve("examples")
  private val library = sys.props("java.class.path")

  private def run(classes: Path, arguments: String*): Seq[String] = {
    val java = Paths.get(sys.props("java.home"), "bin", "java").toString
    val properties = sys.props.get("remx.native.path").map(path => s"-Dremx.native.path=$path")
    val classPath = Seq("-cp", s"$classes${File.pathSeparator}$library")
    Process(java +: (classPath ++ properties ++ arguments)).!!.linesIterator.toVector
  }

  test("Xor.scala writes a checkpoint and runs it, and Predict.java runs it too") {
    val folder = tempDir()
    val source = Files.readString(examples.resolve("Xor.scala"))
    assertEquals(Compiler.errors(source, "-Xlint", "-Xfatal-warnings", "-d", folder.toString), Nil)
    val javaOptions =
      Seq("-Werror", "-proc:none", "-cp", library, "-d", folder.toString, s"$examples/Predict.java")
    assertEquals(ToolProvider.getSystemJavaCompiler.run(null, null, null, javaOptions: _*), 0)

    val prefix = s"$folder/xor"
    assertEquals(run(folder, "Xor", prefix), Seq("0 xor 0 = 0", "0 xor 1 = 1", "1 xor 0 = 1", "1 xor 1 = 0"))
    assertEquals(run(folder, "Predict", prefix, "1", "0"), Seq("[1.0] sums to 1.0"))
  }

  test("Train.scala trains, resumes and fine-tunes") {
    val folder = tempDir()
    val source = Files.readString(examples.resolve("Train.scala"))
    assertEquals(Compiler.errors(source, "-Xlint", "-Xfatal-warnings", "-d", folder.toString), Nil)
    for (
      part <- Seq("train", "t10k");
      (name, extents) <- Seq("images-idx3" -> Seq(100, 16, 16), "labels-idx1" -> Seq(100))
    ) {
      val file = new DataOutputStream(
        new GZIPOutputStream(Files.newOutputStream(folder.resolve(s"$part-$name-ubyte.gz")))
      )
      ((0x800 + extents.length) +: extents).foreach(file.writeInt)
      file.write(Array.fill[Byte](extents.product)(7))
      file.close()
    }
    run(folder, "Train", s"$folder", s"$folder/net", "1")
    assertEquals(
      run(folder, "Train", s"$folder", s"$folder/net", "2"),
      Seq("resuming after epoch 1", "epoch 2: accuracy 1.0", "fine-tuned: accuracy 1.0")
    )
  }
}
