package org.apache.mxnet.infer.families

import org.apache.mxnet.{MXNetError, Shape}
import org.apache.mxnet.infer.ModelSource
import org.apache.mxnet.infer.loading.{ModelFile, ModelFileNames, ModelFolder, NativeModel, Weights}
import org.apache.mxnet.infer.vision._
import org.apache.mxnet.internal.jni.{ModelNatives, Native}

/** MXNet's checkpoints: `STEM-symbol.json` and `STEM-0000.params`. */
@SerialVersionUID(1L)
private[infer] final case class MxnetFamily(stem: String, hasNumberedWeights: Boolean = true)
    extends ModelFamily {
  private def symbolFile = ModelSource.symbolFile(stem)

  def fileNames(epoch: Int): ModelFileNames = ModelFileNames(
    Vector(symbolFile, ModelSource.paramsFile(stem, epoch)),
    Vector(ModelSource.SynsetFile, ModelSource.PreprocessorFile)
  )

  override def hasEpochs: Boolean = hasNumberedWeights

  def read(folder: ModelFolder, epoch: Int): ModelFile = {
    val symbol = folder.symbol(symbolFile)
    val stored = weights(folder, epoch)
    new ModelFile(Native.call(ModelNatives.checkpointFile(symbol.handle, stored.handle)))
  }

  override def survey(folder: ModelFolder, epoch: Int): Survey = {
    val json = folder.bytes(symbolFile)
    val stored: Either[MXNetError, Weights] =
      try Right(weights(folder, epoch))
      catch { case failure: MXNetError => Left(failure) }
    val described =
      folder.naming(symbolFile)(Native.call(ModelNatives.survey(json, stored.fold(_ => 0L, _.handle))))
    Survey(described, stored.left.toOption)
  }

  private def weights(folder: ModelFolder, epoch: Int) =
    folder.weights(ModelSource.paramsFile(stem, epoch), safetensors = false)

  def describe(folder: ModelFolder, model: NativeModel, file: ModelFile): PhotoDescription =
    new PhotoDescription {
      private val graph = new GraphEvidence(model)

      def framing: Either[String, Framing] =
        InputLayout.sizeIn(graph.inputShape).fold(sizeThatFits)(Right(_)).map(Framing.stretched)

      def takesAnyShape: Boolean = false

      def filter: Filter = Filter.OpenCvLinear

      def scale: Option[PixelScale] = Some(PixelScale.Raw).filter(_ => graph.rescalesInput)

      def layout: Option[InputLayout] = InputLayout.in(graph.inputShape)

      def processor: Option[String] = None

      def outputs(input: Shape): OutputMeaning = graph.outputs(Seq(input))

      def labels: Option[ClassNames] = ClassNames.inSynset(folder)

      private def sizeThatFits: Either[String, Size] = graph.fittingSides match {
        case Some(sides) if sides.size == 1 => Right(Size(sides.head, sides.head))
        case Some(sides) =>
          Left(
            s"its weights fit squares from ${Size(sides.head, sides.head)} to ${Size(sides.last, sides.last)}"
          )
        case None => Left("its graph fixes none")
      }
    }
}
