package org.apache.mxnet

class NativeMemorySuite extends RemxSuite {
  private def run(program: String, flags: String*): String =
    ChildJvm.run(MemoryPrograms, ChildJvm.QuickStart ++ flags, program.split(" ").toSeq)

  private def needsProc(): Unit = assume(sys.props("os.name") == "Linux", "reads /proc")

  test("objects and bytes are counted, and a view's bytes once")(run("accounts"))

  test("tracing reports by creation site, and says where an array was made and freed") {
    val output = run("trace", "-Dmxnet.traceLeakedObjects=true")
    for (
      expected <- Seq(
        """2 NDArray made at \S*makeHere""",
        """made\s+at \S*makeHere""",
        """freed\s+at \S*freeHere"""
      )
    ) {
      assert(expected.r.findFirstIn(output).isDefined, output)
    }
  }

  test("forgotten arrays make room under the cap, with one warning") {
    needsProc()
    for (flag <- Seq("-XX:-DisableExplicitGC", "-XX:+DisableExplicitGC")) {
      val output = run("forget 40 1", "-Dremx.maxBytes=8m", flag)
      assertEquals(output.linesIterator.count(_.contains("never disposed")), 1, output)
    }
  }

  test("an allocation that can never fit throws, and the next works")(run("cap", "-Dremx.maxBytes=16m"))

  test("symbols count towards the cap, and forgotten ones make room")(run("symbolCap", "-Dremx.maxBytes=4m"))

  test("without jdk.management, the default cap is the same and forgotten arrays are collected") {
    needsProc()
    val lean = "--limit-modules=java.base"
    assertEquals(run("maxBytes", "-Xmx64m", lean), run("maxBytes", "-Xmx64m"))
    run("forget 40 1", "-Dremx.maxBytes=8m", lean)
  }

  test("200 threads at once wait for their turn under the cap")(run("crowd", "-Dremx.maxBytes=16m"))

  test("with one thread no worker starts, and workers let the JVM exit") {
    needsProc()
    assert(run("workers", "-Dremx.threads=1").contains("workers 0"))
    assert(!run("workers", "-Dremx.threads=2").contains("workers 0"))
  }
}
