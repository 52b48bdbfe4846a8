package org.apache.mxnet.spark

import java.nio.charset.StandardCharsets.UTF_8

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.Path
import org.apache.spark.ml.param.ParamMap

import org.apache.mxnet.{MXNetError, Symbol}
import org.apache.mxnet.infer.{withTemporaries, Detr, Labels, ModelOptions, ModelSource}
import org.apache.mxnet.infer.vision.{ModelOutline, Size}
import org.apache.mxnet.internal.jni.{NativeLibrary, NativeMemoryExhausted}

/**
 * Reads the stages that release 0.1.0 saved. That release assumed what a model did not state. Here each assumption
 * becomes a param or a part of the model's files, so that the stage gives the same rows by today's rules.
 */
private[spark] object FormatOne {
  private val GraphFile = ModelSource.symbolFile("model")

  def isAt(stage: Path, configuration: Configuration): Boolean =
    HadoopFiles.exists(modelFolder(stage), configuration)

  def migrate[T <: ModelTransformer[T]](saved: T, folder: Path, configuration: Configuration): T = {
    val stage = withTodaysDefaults(saved)
    val location =
      if (stage.isSet(stage.modelPrefix))
        ModelLocation.At(new Path(modelFolder(folder), "model").toString, stage.getEpoch)
      else {
        stage.clear(stage.epoch)
        ModelLocation.At(new Path(modelFolder(folder), Detr.WeightsFile).toString, 0)
      }
    val found = location.read(configuration).contents - ModelSource.PreprocessorFile
    val files = new ModelFiles(stage.location.toString, found)
    stage.restore((stage: Any) match {
      case detection: ObjectDetection if !stage.isSet(stage.modelPrefix) => migrateDetr(detection, files)
      case detection: ObjectDetection => migrateDetector(detection, files)
      case classification: ImageClassification => migrateClassifier(classification, files)
      case _ => files
    })
  }

  private def modelFolder(stage: Path) = new Path(stage, "model")

  /** Spark also restores the defaults of the release that saved a stage. */
  private def withTodaysDefaults[T <: ModelTransformer[T]](saved: T): T = {
    val stage = saved.getClass.getConstructor(classOf[String]).newInstance(saved.uid)
    for (param <- saved.params; value <- saved.get(param)) stage.set(stage.getParam(param.name), value)
    stage
  }

  /** Without a `preprocessor_config.json`, DETR still has its published size, which no `inputShape` can say. */
  private def migrateDetr(stage: ObjectDetection, files: ModelFiles): ModelFiles = {
    def inPixels(fractions: Float*) = fractions.map(fraction => (fraction * 255).toDouble).toArray
    if (stage.isSet(stage.labels)) {
      // The classes are the same at any size, and a small one is quick to plan.
      val small = stage.copy(ParamMap(stage.inputShape -> Array(3, 64, 64)))
      for (outline <- outlineOf(small, files, Size(64, 64)); classes <- outline.detectorClasses)
        dropSpareLabels(stage, files, classes)
    }
    stage.setForm("detr")
    stateScale(stage, files, inPixels(0.485f, 0.456f, 0.406f), inPixels(0.229f, 0.224f, 0.225f))
  }

  private def migrateDetector(stage: ObjectDetection, files: ModelFiles): ModelFiles =
    migrateCheckpoint(stage, files, Size(512, 512)) { outline =>
      outline.form.foreach(stage.setForm)
      outline.detectorClasses.fold(files)(dropSpareLabels(stage, files, _))
    }

  private def migrateClassifier(stage: ImageClassification, files: ModelFiles): ModelFiles = {
    val asked = stage.get(stage.softmax).contains(true)
    stage.setSoftmax(asked)
    migrateCheckpoint(stage, files, Size(224, 224)) { outline =>
      val labelled = dropSpareLabels(stage, files, outline.scores)
      if (!asked || outline.takesSoftmax) labelled
      else {
        stage.setSoftmax(false)
        labelled.updated(GraphFile, endingInSoftmax(files.contents(GraphFile)))
      }
    }
  }

  private def migrateCheckpoint(stage: PhotoTransformer[_], files: ModelFiles, usualSize: Size)(
      stateOutputs: ModelOutline => ModelFiles
  ): ModelFiles = {
    val stated = outlineOf(stage, files, usualSize).fold(files) { outline =>
      if (!stage.isSet(stage.inputShape))
        stage.setInputShape(Array(3, outline.size.height, outline.size.width))
      if (outline.inputShape.product == outline.size.width * outline.size.height) stateGrey(stage)
      stateOutputs(outline)
    }
    stateScale(stage, stated, Array(0, 0, 0), Array(1, 1, 1))
  }

  /** `None` for a stage that gave no rows. It loads all the same, so that its params can be put right. */
  private def outlineOf(
      stage: PhotoTransformer[_],
      files: ModelFiles,
      usualSize: Size
  ): Option[ModelOutline] = {
    val plain = new ModelOptions().withEpoch(stage.getEpoch).withThreads(1)
    val options = stage.statedSize.fold(plain)(size => plain.withSize(size.width, size.height))
    // Only a fault of the model is let pass, and not one of this driver.
    NativeLibrary.ensureLoaded()
    try Some(ModelOutline.of(files.source, options, usualSize))
    catch { case failure: MXNetError if !failure.isInstanceOf[NativeMemoryExhausted] => None }
  }

  private def stateScale(
      stage: PhotoTransformer[_],
      files: ModelFiles,
      usualMean: Array[Double],
      usualStd: Array[Double]
  ): ModelFiles = {
    val (mean, std) = (stage.get(stage.mean).getOrElse(usualMean), stage.get(stage.std).getOrElse(usualStd))
    if ((mean ++ std).exists(value => value > 0 && value < 1)) {
      // As params these would be refused, as meant for pixels from 0 to 1. The file can say that they are not.
      stage.clear(stage.mean)
      stage.clear(stage.std)
      val config = s"""{"do_rescale": false, "do_normalize": true, """ +
        s""""image_mean": [${mean.mkString(", ")}], "image_std": [${std.mkString(", ")}]}"""
      files.updated(ModelSource.PreprocessorFile, config.getBytes(UTF_8))
    } else {
      stage.setMean(mean)
      stage.setStd(std)
      files
    }
  }

  /** A model of one channel was given the first of each three values, whatever `bgr` said. */
  private def stateGrey(stage: PhotoTransformer[_]): Unit = {
    stage.clear(stage.bgr)
    for (param <- Seq(stage.mean, stage.std); values <- stage.get(param))
      stage.set(param, Array.fill(3)(values(0)))
  }

  private def dropSpareLabels(stage: LabellingTransformer[_], files: ModelFiles, classes: Long): ModelFiles =
    if (stage.isSet(stage.labels)) {
      stage.setLabels(stage.getLabels.take(classes.toInt))
      files
    } else
      files.contents.get(ModelSource.SynsetFile).fold(files) { synset =>
        val names = Labels.parse(synset, s"${ModelSource.SynsetFile} of ${files.origin}").take(classes.toInt)
        files.updated(ModelSource.SynsetFile, names.mkString("", "\n", "\n").getBytes(UTF_8))
      }

  /** With the arithmetic of 0.1.0, which shifted in float32 and went on in float64. */
  private def endingInSoftmax(graph: Array[Byte]): Array[Byte] = withTemporaries {
    def step(operator: String, inputs: Symbol*)(attributes: (String, String)*) =
      Symbol.createFromListedSymbols(operator)(inputs.toArray, attributes.toMap)
    val output = Symbol.loadJson(new String(graph, UTF_8)).get(0)
    val scores = step("Reshape", step("Cast", output)("dtype" -> "float32"))("shape" -> "(1,-1)")
    val shifted = step("broadcast_sub", scores, step("max", scores)("axis" -> "1", "keepdims" -> "true"))()
    val shares = step("softmax", step("Cast", shifted)("dtype" -> "float64"))()
    step("Cast", shares)("dtype" -> "float32").toJson.getBytes(UTF_8)
  }
}
