package org.apache.mxnet.cli

/** Writes the answers of a run, in order. */
private[cli] trait ResultWriter {
  def add(photo: FoundPhoto, answer: Answer): Unit

  /** Takes an answer that an earlier run has written already. */
  def restore(photo: FoundPhoto, answer: Answer): Unit = add(photo, answer)

  def finish(): Unit = ()
}

/** A format that is one text. The same answers always give the same text, which is how it is resumed. */
private[cli] trait TextFormat {
  def writer(print: String => Unit): ResultWriter
}

private[cli] object TableFormat extends TextFormat {
  def writer(print: String => Unit): ResultWriter = new ResultWriter {
    def add(photo: FoundPhoto, answer: Answer): Unit =
      answer.table(photo.name).foreach(line => print(line + System.lineSeparator))
  }
}

private[cli] object JsonLines extends TextFormat {
  def writer(print: String => Unit): ResultWriter = new ResultWriter {
    def add(photo: FoundPhoto, answer: Answer): Unit = print(answer.json(photo.name) + "\n")

    /** The line was read from the output itself. */
    override def restore(photo: FoundPhoto, answer: Answer): Unit = ()
  }
}

/** RFC 4180, with a row for each answer, and one for a photo that has none. `columns` lie between image and error. */
private[cli] final class CsvFormat(columns: String*) extends TextFormat {
  def writer(print: String => Unit): ResultWriter = {
    print(columns.mkString("image,", ",", ",error\r\n"))
    new ResultWriter {
      def add(photo: FoundPhoto, answer: Answer): Unit = {
        val (start, end) = (text(photo.name) + ",", "," + answer.failure.fold("")(text) + "\r\n")
        print(rows(answer).map(_.padTo(columns.size, "").mkString(start, ",", end)).mkString)
      }
    }
  }

  private def rows(answer: Answer): Seq[Seq[String]] = answer match {
    case Answer.Objects(width, height, found) =>
      val size = Seq(width.toString, height.toString)
      if (found.isEmpty) Seq(size)
      else
        found.map { one =>
          size ++ Seq(text(one.label), one.classId.toString) ++
            (one.score +: Answer.corners(one.box)).map(_.toString)
        }
    case Answer.Classes(found) if found.nonEmpty =>
      found.map(one => Seq(text(one.label), one.classId.toString, one.score.toString))
    case Answer.Embedding(values) => Seq(Seq(text(values.mkString("[", ",", "]"))))
    case _ => Seq(Nil)
  }

  /** A spreadsheet runs a cell that starts like a formula, even a quoted one, unless an apostrophe leads it. */
  private def text(value: String): String = {
    val isFormula =
      value.take(1).exists("\t\r\n".contains(_)) || value.strip.take(1).exists("=+-@".contains(_))
    "\"" + (if (isFormula) "'" else "") + value.replace("\"", "\"\"") + "\""
  }
}
