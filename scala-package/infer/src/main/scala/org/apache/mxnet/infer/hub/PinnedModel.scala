package org.apache.mxnet.infer.hub

import java.nio.file.{Files, Path}
import java.nio.file.LinkOption.NOFOLLOW_LINKS

/** A default model: the files of one commit, with their checksums. Once they are here, it needs no network. */
private[mxnet] final class PinnedModel(repository: String, commit: String, blobs: (String, Blob)*) {
  private val files = blobs.map { case (name, blob) => PinnedFile(HubFile(repository, commit, name), blob) }

  /** A folder of the user's cache that holds the whole model. */
  def cached(hub: Hub): Path = {
    val former = formerCache(hub)
    if (lackedBy(former, hub).isEmpty) former
    else files.map(pinned => hub.fetch(pinned, Some(former.resolve(pinned.file.name)))).head.getParent
  }

  /** Without `overwrite`, refuses to replace a file, which may be the user's own fine-tuned model. */
  def saveTo(folder: Path, hub: Hub, overwrite: Boolean): Unit = {
    val lacking = lackedBy(folder, hub).toVector
    for (pinned <- lacking if !overwrite) {
      val target = folder.resolve(pinned.file.name)
      require(
        !Files.exists(target, NOFOLLOW_LINKS),
        s"$target is damaged, or is not the file of $repository; remove it, or run prepare with --overwrite"
      )
    }
    for (pinned <- lacking)
      hub.save(pinned, folder.resolve(pinned.file.name), Some(formerCache(hub).resolve(pinned.file.name)))
  }

  private def lackedBy(folder: Path, hub: Hub): Iterator[PinnedFile] =
    files.iterator.filterNot(pinned =>
      hub.reporting(pinned.file)(pinned.blob.isIn(folder.resolve(pinned.file.name)))
    )

  /** Where remx 0.1.0 kept its downloads. */
  private def formerCache(hub: Hub): Path = hub.settings.userCache.resolve("remx").resolve(repository)
}
