package org.apache.mxnet

import java.nio.file.{Files, Path}

import org.apache.mxnet.internal.files.Draft

/** Begins a file, with a second that goes with it, and waits to be killed. */
object DraftingProgram {
  def main(args: Array[String]): Unit = {
    val draft = Draft.in(Path.of(args(0)))
    Files.createFile(Path.of(s"${draft.file}-library"))
    Draft.removeAbandoned(Path.of(args(0)))
    println("begun")
    System.in.read()
    draft.close()
  }
}

class DraftSuite extends RemxSuite {
  test("a process's drafts are spared while it lives, and removed by the next start once it is killed") {
    val folder = tempDir()
    Files.createFile(folder.resolve("film.part"))
    val java = Path.of(sys.props("java.home"), "bin", "java").toString
    val program = DraftingProgram.getClass.getName.stripSuffix("$")
    val process =
      new ProcessBuilder(java, "-cp", sys.props("java.class.path"), program, folder.toString).start()
    try {
      assertEquals(process.getInputStream.read(), 'b'.toInt)
      Draft.removeAbandoned(folder)
      assertEquals(folder.toFile.list.length, 3)
    } finally process.destroyForcibly().waitFor()
    ChildJvm.run(SumProgram, ChildJvm.QuickStart :+ s"-Dremx.native.dir=$folder")
    assertEquals(namesIn(folder), Seq("film.part"))
  }
}
