package org.apache.mxnet.compatibility

import scala.reflect.internal.util.BatchSourceFile
import scala.tools.nsc.reporters.StoreReporter
import scala.tools.nsc.{Global, Settings}

/** Compiles users' code against the built classes, with the Scala version that they were built for. */
object Compiler {

  /** The errors in `source`, each with its line number. */
  def errors(source: String, options: String*): Seq[(Int, String)] = {
    val settings = new Settings
    settings.processArguments(List("-usejavacp", "-Xmaxerrs", "100000") ++ options, processAll = true)
    val reporter = new StoreReporter(settings)
    val compiler = new Global(settings, reporter)
    new compiler.Run().compileSources(List(new BatchSourceFile("User.scala", source)))
    reporter.infos.toVector.filter(_.severity == reporter.ERROR).map(error => (error.pos.line, error.msg))
  }
}
