package org.apache.mxnet.infer.hub

import java.nio.file.Path

import org.apache.mxnet.MXNetError
import org.slf4j.LoggerFactory

/**
 * A repository's files, all from one commit even if the revision moves meanwhile. They lie in one folder, as
 * they do in the repository. While the hub is out of reach, the commit is the one that the cache last saw.
 */
private[mxnet] final class Snapshot private[hub] (hub: Hub, repository: String, revision: String) {
  private val cache = hub.cacheOf(repository)
  private var commit = Some(revision).filter(HubFile.isCommit)
  private var isCutOff = false

  def file(name: String): Path = optionalFile(name).getOrElse {
    val wanted = HubFile(repository, revision, name)
    if (hub.settings.isOffline) throw hub.offline(wanted)
    throw new MXNetError(
      if (isCutOff) s"$wanted is not in the cache, and the hub is out of reach"
      else s"there is no $wanted at ${hub.settings.endpoint.address}"
    )
  }

  /** `None` if the commit has no such file or, without the hub, if its cached snapshot has none. */
  def optionalFile(name: String): Option[Path] = synchronized {
    val wanted = HubFile(repository, revision, name)
    hub.reporting(wanted) {
      val pinned = commit.map(wanted.at)
      pinned.flatMap(cache.find(_, None)).orElse {
        if (pinned.exists(cache.isKnownAbsent)) None
        else if (hub.settings.isOffline) fromCache(wanted).getOrElse(throw hub.offline(wanted))
        else fromHub(wanted)
      }
    }
  }

  private def lastKnown(wanted: HubFile): Option[HubFile] =
    commit.orElse(cache.commitOf(revision)).map(wanted.at)

  /** What the cache alone says, unless it lacks the snapshot or its file is damaged. */
  private def fromCache(wanted: HubFile): Option[Option[Path]] =
    lastKnown(wanted).filter(file => cache.hasSnapshot(file.revision)).flatMap { file =>
      commit = Some(file.revision)
      if (cache.has(file)) cache.find(file, None).map(Some(_)) else Some(None)
    }

  private def fromHub(wanted: HubFile): Option[Path] = {
    val known = lastKnown(wanted)
    // A file that was never asked for may well exist, so the cache's silence counts only once the hub is gone.
    val canDoWithout = isCutOff || known.exists(file => cache.has(file) || cache.isKnownAbsent(file))
    if (!canDoWithout) download(wanted, hub.transfer.describe)
    else
      try download(wanted, hub.transfer.describeQuickly)
      catch {
        case failure: HubFailure =>
          if (!isCutOff)
            LoggerFactory.getLogger(classOf[Hub]).warn(s"$wanted: ${failure.getMessage}; using the cache")
          isCutOff = true
          fromCache(wanted).getOrElse(download(wanted, hub.transfer.describe))
      }
  }

  /** Asks by the revision's name for as long as that means our commit, since some mirrors know no commits. */
  private def download(asked: HubFile, describe: HubFile => (String, Blob)): Option[Path] = {
    val answer =
      try Right(describe(asked))
      catch { case refusal: Refusal if refusal.meansNoSuchFile => Left(refusal) }
    val answered = answer.fold(_.commit, found => Some(found._1))
    if (commit.isEmpty) {
      commit = answered
      answered.foreach(cache.recordCommit(revision, _))
    }
    commit.map(asked.at) match {
      case Some(pinned) if pinned != asked && answered.exists(_ != pinned.revision) =>
        download(pinned, describe)
      case pinned =>
        answer match {
          case Right((_, blob)) => pinned.map(cache.store(_, blob)(hub.transfer.download(asked, blob, _)))
          case Left(refusal) =>
            // A mirror's bare 404 may only mean that the mirror lacks the file.
            if (refusal.code.nonEmpty) pinned.foreach(cache.recordAbsent)
            None
        }
    }
  }
}
