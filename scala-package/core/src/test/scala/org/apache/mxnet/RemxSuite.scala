package org.apache.mxnet

import java.nio.file.{Files, Path, Paths}
import java.util.Comparator

import scala.concurrent.duration._
import scala.util.Try

import org.apache.mxnet.internal.memory.Ledger

/** The JUnit category of the suites that only `-Pslow` runs. */
trait Slow

/** What the suites of all modules share. */
abstract class RemxSuite extends munit.FunSuite {
  override def munitTimeout: Duration = 20.minutes

  private var temporary = List.empty[Path]

  def checkout: Path = Paths.get(sys.props("remx.checkout")).toAbsolutePath.normalize

  /** A file of the reference data beside the checkout. Without it, the test is skipped. */
  def sharedFile(name: String): Path = {
    val file = checkout.resolveSibling("shared").resolve(name)
    assume(Files.exists(file), s"../shared/$name is absent")
    file
  }

  /** A new folder that is removed after the suite. */
  def tempDir(): Path = synchronized {
    temporary ::= Files.createTempDirectory("remx-test")
    temporary.head
  }

  def isWindows: Boolean = sys.props("os.name").startsWith("Windows")

  def assumeSymbolicLinks(): Unit = {
    val link = tempDir().resolve("link")
    Try(Files.createSymbolicLink(link, link.getParent))
    assume(Files.isSymbolicLink(link), "this user cannot make symbolic links")
  }

  /** The names in a folder, less the copies of the engine that Windows keeps until the next start. */
  def namesIn(folder: Path): Seq[String] = folder.toFile.list.toSeq.filterNot(_.endsWith("-remx.dll"))

  /** Checks that the block leaves no native object behind, without the garbage collector's help. */
  def assertNoLeak[T](block: => T): T = {
    val before = Ledger.records.toSet
    val unrecorded = unrecordedHandles
    val result = block
    assertEquals(Ledger.records.filterNot(before).map(_.toString).toList, Nil)
    assertEquals(unrecordedHandles, unrecorded, "handles without a wrapper")
    result
  }

  /** The reclaimer strikes a record just before it frees the handle, so the least of several samples counts. */
  private def unrecordedHandles: Long = Seq
    .fill(5) {
      Thread.sleep(1)
      Ledger.synchronized(NativeMemory.liveObjects - Ledger.records.count(_.handle != 0))
    }
    .min

  override def afterAll(): Unit = temporary.foreach { folder =>
    val files = Files.walk(folder)
    try files.sorted(Comparator.reverseOrder[Path]).forEach(file => Files.delete(file))
    finally files.close()
  }
}
