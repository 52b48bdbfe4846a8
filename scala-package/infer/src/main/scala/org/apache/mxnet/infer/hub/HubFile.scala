package org.apache.mxnet.infer.hub

import java.net.URLEncoder
import java.nio.charset.StandardCharsets.UTF_8

/**
 * A file of a model on the hub. Every part also names a folder or file in the cache, so none can lead out of it.
 *
 * @param repository `owner/name`
 * @param revision   a branch, a tag or a commit
 * @param name       its path in the repository
 */
private[mxnet] final case class HubFile(repository: String, revision: String, name: String) {
  import HubFile._

  require(
    repository.matches(s"($Word/)?$Word") && !repository.contains("--") && !repository.contains(".."),
    s"a model on the hub is named owner/name, not '$repository'"
  )
  require(isRelativePath(revision), s"'$revision' is not a revision")
  require(isRelativePath(name), s"'$name' is not the name of a file in a repository")

  def at(other: String): HubFile = copy(revision = other)

  def urlPath: String =
    s"/$repository/resolve/${escape(revision)}/${name.split('/').map(escape).mkString("/")}"

  override def toString: String = s"$name of $repository" + (if (revision == Main) "" else s"@$revision")
}

private[mxnet] object HubFile {
  val Main: String = "main"

  private val Word = "\\w([\\w.-]{0,94}\\w)?"

  def isCommit(revision: String): Boolean = revision.matches("[0-9a-f]{40}")

  private[hub] def isRelativePath(path: String): Boolean =
    path.split("/", -1).forall(part => part.matches("[^\\\\:\\p{Cntrl}]+") && part != "." && part != "..")

  private def escape(part: String) = URLEncoder.encode(part, UTF_8).replace("+", "%20")
}
