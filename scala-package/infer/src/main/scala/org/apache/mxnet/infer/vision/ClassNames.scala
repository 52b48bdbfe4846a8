package org.apache.mxnet.infer.vision

import org.apache.mxnet.infer.{Labels, ModelSource}
import org.apache.mxnet.infer.loading.ModelFolder

/** @param origin where the names come from, for messages */
private[infer] final case class ClassNames(names: IndexedSeq[String], origin: String) {

  /**
   * Names classes, once it is sure that there is one name for each. Where the model does not show its number
   * of `classes`, a class without a name is refused when it is found.
   */
  def labeller(model: String, classes: Option[Long]): Int => String = {
    classes.filter(_ != names.size).foreach(count => refuse(model, s"has $count classes"))
    classId => if (classId < names.size) names(classId) else refuse(model, s"found class $classId")
  }

  private def refuse(model: String, fact: String): Nothing = {
    val background =
      if (names.head.matches("(?i)_*background_*")) s" A detector's classes leave out '${names.head}'."
      else ""
    throw new IllegalArgumentException(
      s"the model $model $fact, but $origin names ${names.size}. " +
        s"Give withLabels (--labels) exactly one name for each class, in order.$background"
    )
  }
}

private[infer] object ClassNames {
  def inSynset(folder: ModelFolder): Option[ClassNames] =
    folder.find(ModelSource.SynsetFile, Labels.MaxBytes).map { text =>
      val file = folder.describe(ModelSource.SynsetFile)
      ClassNames(Labels.parse(text, file), file)
    }
}
