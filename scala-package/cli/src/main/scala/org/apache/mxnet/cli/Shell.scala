package org.apache.mxnet.cli

/** Writes a command for a user to paste, so that each word stays text. */
private[cli] final class Shell private (val name: String, plain: String, escape: String => String) {
  def line(words: Seq[String]): String =
    words.map(word => if (word.matches(plain)) word else s"'${escape(word)}'").mkString(" ")
}

private[cli] object Shell {
  val Posix: Shell = new Shell("shell", """[\w./:@+=-]+""", _.replace("'", """'\''"""))

  /** It splits a bare flag at its first dot, and takes curly quotes for straight ones. */
  val PowerShell: Shell = new Shell("PowerShell", """-*\w+|\w[\w.-]*""", _.replaceAll("['‘’‚‛]", "$0$0"))
}
