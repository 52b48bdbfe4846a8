package org.apache.mxnet.infer.hub

import java.io.IOException
import java.nio.channels.{Channels, FileChannel}
import java.nio.file.{Files, Path}

import scala.concurrent.duration.FiniteDuration

import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.loading.FileFailure
import org.apache.mxnet.internal.files.Draft

/** A file at a commit, whose content is known beforehand. */
private[mxnet] final case class PinnedFile(file: HubFile, blob: Blob)

/**
 * A client of the Hugging Face Hub. Every path that it returns has just been checked against its checksum, and
 * every failure to get a file is an `MXNetError`.
 */
private[mxnet] final class Hub(
    val settings: HubSettings = new HubSettings(sys.env),
    sleep: FiniteDuration => Unit = pause => Thread.sleep(pause.toMillis)
) {
  private[hub] val transfer: Transfer = new Transfer(settings, sleep)

  /** The files of `owner/name` at a branch, a tag or a commit. */
  def snapshot(repository: String, revision: String = HubFile.Main): Snapshot =
    new Snapshot(this, repository, revision)

  /** The file in the cache. It is copied from `spare` if that is whole, and else downloaded. */
  def fetch(pinned: PinnedFile, spare: Option[Path] = None): Path = reporting(pinned.file) {
    val cache = cacheOf(pinned.file.repository)
    cache.find(pinned.file, Some(pinned.blob)).getOrElse {
      cache.store(pinned.file, pinned.blob)(fill(pinned, spare, _))
    }
  }

  /** Writes the file to `target`, reading the cache but adding nothing to it. */
  def save(pinned: PinnedFile, target: Path, spare: Option[Path] = None): Unit = reporting(pinned.file) {
    val cached = cacheOf(pinned.file.repository).find(pinned.file, Some(pinned.blob))
    Draft.replace(target)(draft => fill(pinned, cached.orElse(spare), draft.channel))
  }

  private def fill(pinned: PinnedFile, spare: Option[Path], content: FileChannel): Unit =
    spare.filter(pinned.blob.isIn) match {
      case Some(whole) => Files.copy(whole, Channels.newOutputStream(content.truncate(0)))
      case None if settings.isOffline => throw offline(pinned.file)
      case None =>
        try transfer.download(pinned.file, pinned.blob, content)
        catch {
          // Some mirrors serve only the main branch. The checksum decides whether that will do.
          case _: Refusal => transfer.download(pinned.file.at(HubFile.Main), pinned.blob, content)
        }
    }

  private[hub] def cacheOf(repository: String): RepositoryCache =
    new RepositoryCache(settings.cache, repository)

  private[hub] def offline(file: HubFile): MXNetError = {
    val cache = cacheOf(file.repository)
    val state = if (cache.commitOf(file.revision).map(file.at).exists(cache.has)) "damaged in" else "not in"
    new MXNetError(s"$file is $state the cache ${settings.cache}, and HF_HUB_OFFLINE forbids downloading it")
  }

  private[hub] def reporting[A](file: HubFile)(work: => A): A =
    try work
    catch {
      case failure: HubFailure =>
        throw new MXNetError(
          s"cannot download $file from ${settings.endpoint.address}: ${failure.getMessage}"
        )
      case failure: IOException =>
        throw new MXNetError(s"cannot store $file: ${FileFailure.withFile(failure)}")
    }
}
