package org.apache.mxnet.spark

import org.apache.hadoop.fs.Path
import org.apache.spark.ml.param.Params
import org.apache.spark.ml.util.{DefaultParamsReadable, MLReader, MLWriter}

/** Saves a stage as Spark's own `metadata` folder, and beside it a folder with the model's files. */
private[spark] final class StageWriter(stage: ModelTransformer[_], params: MLWriter) extends MLWriter {
  private lazy val files = stage.modelFiles(sparkSession)

  /** Reads the model first, so that a missing one is found before an older save is deleted. */
  override def save(path: String): Unit = {
    files
    super.save(path)
  }

  protected def saveImpl(path: String): Unit = {
    params.session(sparkSession).save(path)
    StageWriter.savedModel(stage, path).write(files, HadoopFiles.configuration(sparkSession))
  }
}

private object StageWriter {
  def savedModel(stage: ModelTransformer[_], path: String): ModelLocation =
    stage.location.movedTo(new Path(path, "model"))
}

/** Reads the model into memory, so that the stage outlives its folder and can be saved over it. */
private[spark] final class StageReader[T <: ModelTransformer[T]](expected: Class[T]) extends MLReader[T] {
  def load(path: String): T = {
    val found = new DefaultParamsReadable[Params] {}.read.session(sparkSession).load(path)
    require(expected.isInstance(found), s"$path holds a ${found.getClass.getName}, not a ${expected.getName}")
    val stage = expected.cast(found)
    stage.restore(StageWriter.savedModel(stage, path).read(HadoopFiles.configuration(sparkSession)))
    stage
  }
}
