package org.apache.mxnet.infer.families

import java.nio.charset.StandardCharsets.UTF_8

import org.apache.mxnet.{Shape, Symbol}
import org.apache.mxnet.infer.{Detr, DetrConfig, DetrGraph, ModelSource}
import org.apache.mxnet.infer.loading.{ModelFileNames, ModelFolder, NativeModel, Weights}
import org.apache.mxnet.infer.vision._

/** DETR in the hub's layout. remx builds its graph from the configuration. */
@SerialVersionUID(1L)
private[infer] case object DetrFamily extends ModelFamily {
  def fileNames(epoch: Int): ModelFileNames =
    ModelFileNames(Vector(Detr.ConfigFile, Detr.WeightsFile), Vector(ModelSource.PreprocessorFile))

  def symbol(folder: ModelFolder): Symbol = new DetrGraph(config(folder)).build()

  def symbolJson(folder: ModelFolder): Array[Byte] = symbol(folder).toJson.getBytes(UTF_8)

  def weights(folder: ModelFolder, epoch: Int): Weights = folder.weights(Detr.WeightsFile, safetensors = true)

  def describe(folder: ModelFolder, model: NativeModel): PhotoDescription = new PhotoDescription {
    private val names = config(folder).labels

    def framing: Either[String, Framing] = Right(Framing.Resized(PublishedSizing))

    def takesAnyShape: Boolean = true

    def filter: Filter = Filter.PillowBilinear

    def scale: Option[PixelScale] = Some(PixelScale.ImageNet)

    def layout: Option[InputLayout] = Some(InputLayout.Planes)

    def processor: Option[String] = Some("Detr")

    def outputs(input: Shape): OutputMeaning =
      OutputMeaning(Some(DetectorForm.Rows), Some(names.size.toLong), Vector(ScoreKind.Other))

    def labels: Option[ClassNames] = Some(ClassNames(names, folder.describe(Detr.ConfigFile)))
  }

  /** A short edge of 800 and a long edge of at most 1333, as the model was trained. */
  object PublishedSizing extends Sizing {
    private val ShortEdge = 800
    private val MaxLongEdge = 1333

    def apply(photo: Size): Size = {
      val (short, long) = (photo.shortEdge.toLong, photo.longEdge.toLong)
      if (long * ShortEdge <= short * MaxLongEdge)
        photo.withEdges(ShortEdge, (long * ShortEdge / short).toInt)
      else photo.withEdges(math.rint(short.toDouble * MaxLongEdge / long).toInt max 1, MaxLongEdge)
    }
  }

  private def config(folder: ModelFolder) =
    DetrConfig.parse(folder.bytes(Detr.ConfigFile), folder.describe(Detr.ConfigFile))
}
