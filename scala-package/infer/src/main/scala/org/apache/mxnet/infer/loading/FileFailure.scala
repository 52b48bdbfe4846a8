package org.apache.mxnet.infer.loading

import java.io.IOException
import java.nio.file.{AccessDeniedException, FileAlreadyExistsException, NoSuchFileException}

private[mxnet] object FileFailure {

  /** The cause in words: the messages of the commonest file exceptions hold nothing but the path. */
  def describe(failure: IOException): String = failure match {
    case _: NoSuchFileException => "no such file"
    case _: AccessDeniedException => "permission denied"
    case file: FileAlreadyExistsException => s"${file.getFile} is in the way"
    case _ => failure.toString
  }

  /** The same, for a message that does not name the file already. */
  def withFile(failure: IOException): String = failure match {
    case _: NoSuchFileException | _: AccessDeniedException => s"${failure.getMessage}: ${describe(failure)}"
    case _: FileAlreadyExistsException => describe(failure)
    case _ => Option(failure.getMessage).getOrElse(failure.toString)
  }
}
