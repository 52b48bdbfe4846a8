package org.apache.mxnet.compatibility

import java.nio.file.Files

import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.RemxSuite

/** Compiles a use of every member of MXNet 1.9.1's API, and compares what fails with docs/absent-members.txt. */
class MembersSuite extends RemxSuite {

  /** 1.9.1's own overloads of these cannot be told apart when the arguments are named. */
  private val ambiguousByName = Seq("NDArray#full", "Symbol#pow")

  /** In 1.9.1 this mapped names to numbers, a defect whose fix changes its type. */
  private def corrected(member: Member): Member =
    if (covers("javaapi.Context#devtype2str", member)) member.copy(result = "java.util.Map[Int,String]")
    else member

  /** Each entry is an owner, `OWNER#member`, or `*#member`. An owner covers what is nested in it. */
  private def covers(entry: String, member: Member): Boolean = entry.split('#') match {
    case Array(owner, name) =>
      (owner == "*" || owner == member.ownerName) && (name == member.name || name == "protected" && member.isProtected)
    case _ => member.ownerName == entry || member.ownerName.startsWith(s"$entry.")
  }

  test("every member of 1.9.1 compiles as it did, or is listed as absent") {
    val members = Files.readAllLines(sharedFile("api/members.tsv")).asScala.toVector.tail.map { row =>
      val cells = row.split("\t", -1)
      corrected(Member(cells(1), cells(2), cells(3), cells(4), cells(5)))
    }
    val listing = Files.readAllLines(checkout.resolve("docs/absent-members.txt")).asScala
    val entries = listing.toVector.filter(_.startsWith("  ")).flatMap(_.trim.split(" +"))

    val uses = members.zipWithIndex.map { case (member, id) => member.use(id) }
    val firstLine = Member.Preamble.count(_ == '\n') + 1
    val errors = Compiler.errors(Member.Preamble + uses.mkString("\n") + "\n}", "-Ystop-after:typer")
    assertEquals(errors.filter { case (line, _) => line < firstLine }, Nil)
    val absent = errors.map { case (line, message) => (members(line - firstLine), message) }.filterNot {
      case (member, message) => message.startsWith("ambiguous") && ambiguousByName.exists(covers(_, member))
    }

    val unlisted = absent.filterNot { case (member, _) => entries.exists(covers(_, member)) }.map {
      case (member, message) => s"${member.ownerName}#${member.name}${member.parameters}: $message"
    }
    assert(
      unlisted.isEmpty,
      s"these are not usable as in 1.9.1, and not listed:\n${unlisted.distinct.mkString("\n")}"
    )
    val stale = entries.filterNot(entry => absent.exists { case (member, _) => covers(entry, member) })
    assert(stale.isEmpty, s"these are listed as absent, but exist: ${stale.mkString(" ")}")
  }
}
