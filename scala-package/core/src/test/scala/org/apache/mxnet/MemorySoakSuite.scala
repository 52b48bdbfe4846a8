package org.apache.mxnet

import org.junit.experimental.categories.Category

@Category(Array(classOf[Slow]))
class MemorySoakSuite extends RemxSuite {
  private def run(program: String, flags: String*): String = {
    assume(sys.props("os.name") == "Linux", "reads /proc")
    val output = ChildJvm.run(MemoryPrograms, flags, program.split(" ").toSeq)
    println(s"$program ${flags.mkString(" ")}: ${output.linesIterator.toSeq.lastOption.getOrElse("done")}")
    output
  }

  private def peakMegabytes(output: String): Int =
    """peak (\d+)""".r.findFirstMatchIn(output).get.group(1).toInt

  for (heap <- Seq(Seq("-Xmx256m"), Nil)) test(s"2,500 forgotten arrays of 4 MB peak under 2 GB $heap") {
    assert(peakMegabytes(run("forget 2500 4", heap: _*)) < 2000)
  }

  for (program <- Seq("symbols 100000", "executors 30000"))
    test(s"forgotten objects keep the process within 1.25 times of its size after warm-up: $program") {
      val output = run(program, "-Xms128m", "-Xmx128m")
      val warm = """warm (\d+)""".r.findFirstMatchIn(output).get.group(1).toInt
      assert(peakMegabytes(output) <= 1.25 * warm && warm < 1000, output)
    }

  test("a worker does not sit out the patience of a scope that waits for it") {
    val output = run("delegate", "-Dremx.maxBytes=16m")
    assert("""milliseconds (\d+)""".r.findFirstMatchIn(output).get.group(1).toInt < 1000, output)
  }

  for (program <- Seq("chain 10000000", "chain 10000000 scoped"))
    test(s"x = x + 1 runs in a 256 MB heap: $program") {
      assert(peakMegabytes(run(program, "-Xmx256m")) < 1000)
    }

  test("unreachable arrays shrink the process after a collection, with one warning") {
    assertEquals(run("idle").linesIterator.count(_.contains("never disposed")), 1)
  }

  test("100,000 reads leave the live count and the resident size flat") {
    run("reads", "-Xms64m", "-Xmx64m", "-XX:+AlwaysPreTouch")
  }

  for (style <- Seq("fit", "scoped", "careless"))
    test(s"10,000 training steps leave the resident size flat: $style") {
      val output = run(s"train $style", "-Xms64m", "-Xmx64m", "-XX:+AlwaysPreTouch")
      val warm = """warm (\d+)""".r.findFirstMatchIn(output).get.group(1).toInt
      assert(peakMegabytes(output) <= 1.1 * warm, output)
    }

  test("a discarded class loader is collected, and the engine loads again") {
    assert(run("unload").contains("sum 2.0"))
  }
}
