package org.apache.mxnet.spark

import java.nio.charset.StandardCharsets.UTF_8

import scala.collection.mutable

import org.apache.spark.sql.SparkSession

/**
 * The models of the stages that Spark Connect's clients have loaded. Its server keeps no transformer: it makes
 * one for each request, from the client's params. So the model stays here while the session lives, and a param
 * holds its key.
 */
private[spark] object SessionModels {
  private val kept = mutable.WeakHashMap.empty[SparkSession, mutable.Map[String, RestoredModel]]

  /** The Python package sets this on a session of Spark Connect. */
  def areWantedBy(session: SparkSession): Boolean =
    session.conf.get("spark.remx.keepLoadedModels", "false").toBoolean

  /** A model that is loaded again gets the same key, and so takes no more memory. */
  def keep(session: SparkSession, model: RestoredModel): String = {
    val digests = model.files.contents.map { case (name, content) => name -> ModelFiles.sha256(content) }
    val key = ModelFiles.sha256(s"${model.location} ${digests.toVector.sorted}".getBytes(UTF_8))
    synchronized(kept.getOrElseUpdate(session, mutable.Map.empty).update(key, model))
    key
  }

  /** Looks in every session, since a stream runs in a clone of its own. */
  def apply(key: String): RestoredModel =
    synchronized(kept.values.flatMap(_.get(key)).headOption).getOrElse {
      throw new IllegalStateException("the session that loaded this stage has ended: load the stage again")
    }
}
