package org.apache.mxnet.infer.vision

import org.apache.mxnet.infer.{ModelOptions, ModelSource}
import org.apache.mxnet.infer.loading.{ModelFolder, NativeModel}

/**
 * All that decides how a photo becomes one model's input.
 *
 * @param trialSize an input size by which to judge the model before any photo is seen
 */
private[infer] final case class PixelRecipe(
    framing: Framing,
    filter: Filter,
    scale: PixelScale,
    bgr: Boolean,
    layout: InputLayout,
    trialSize: Size
)

private[infer] object PixelRecipe {

  /** Takes each part from the user, else from the preprocessor's file, else from the model. Else it refuses. */
  def of(
      model: NativeModel,
      described: PhotoDescription,
      folder: ModelFolder,
      options: ModelOptions.Values
  ): PixelRecipe = {
    val userSaysAll = options.size.isDefined && options.mean.isDefined && options.std.isDefined
    val file =
      if (userSaysAll || !described.readsPreprocessorFile) None
      else PreprocessorConfig.find(folder, described.processor)

    val stated = options.size.map(described.framingAt).orElse(file.flatMap(_.framing))
    val ownFraming = stated.fold(described.framing)(Right(_))
    val ownScale = file.flatMap(_.scale).orElse(described.scale)
    val userScales = options.mean.isDefined || options.std.isDefined
    (ownFraming, ownScale.orElse(Some(PixelScale.Raw).filter(_ => userScales))) match {
      case (Right(plain), Some(base)) =>
        val framing = if (options.keepAspect) keepingAspect(plain, described, model.name) else plain
        val scale = PixelScale(options.mean.getOrElse(base.mean), options.std.getOrElse(base.std))
        val sizes = UsualPhotos.map(framing.inputFor).distinct
        for (required <- described.requiredSize if sizes != Seq(required))
          throw new IllegalArgumentException(
            s"the model ${model.name} takes only $required, but photos would be resized to ${sizes.mkString(" or ")}. " +
              "Give withSize (--size) that size, or export the model with a free height and width"
          )
        val trialSize = if (described.takesAnyShape && sizes.size > 1) SmallTrial else sizes.head
        val recipe = PixelRecipe(
          framing,
          file.flatMap(_.filter).getOrElse(described.filter),
          scale,
          options.bgr || file.exists(_.flipsChannels),
          InputLayout.of(model, trialSize, described.layout),
          trialSize
        )
        requireSense(recipe, userScales, model.name)
        recipe
      case (framing, scale) =>
        val questions = framing.left.toOption.map(askForSize) ++ Some(AskForScale).filter(_ => scale.isEmpty)
        throw new IllegalArgumentException(
          s"the model ${model.name} does not say what it wants. ${questions.mkString(" ")} " +
            s"A ${ModelSource.PreprocessorFile} beside the model can state this too."
        )
    }
  }

  /** Small, since planning it is all the use that it gets. */
  private val SmallTrial = Size(256, 256)
  private val UsualPhotos = Seq(Size(512, 512), Size(640, 480))

  private def askForSize(reason: String) =
    s"Give withSize (--size) the size that it was trained at, since $reason. Usual sizes are 224x224 for " +
      "a classifier, and 300x300, 416x416 or 512x512 for a detector."

  private val AskForScale =
    "Give withMean (--mean) and withStd (--std) the pixel scale that it was trained with, since its graph does " +
      "not rescale pixels from 0 to 255. Usual are mean 123.675,116.28,103.53 and std 58.395,57.12,57.375 " +
      "(ImageNet, Gluon), mean 0,0,0 and std 255,255,255 (values from 0 to 1), and mean 0,0,0 and std 1,1,1 " +
      "(raw pixels)."

  private def keepingAspect(framing: Framing, described: PhotoDescription, model: String): Framing =
    framing match {
      case Framing.Resized(Sizing.Exactly(size)) =>
        if (described.takesAnyShape) Framing.Resized(new Sizing.Within(size, math.round(_).toDouble))
        else Framing.Letterboxed(size)
      case _: Framing.Cropped =>
        throw new IllegalArgumentException(
          s"withKeepAspect (--keep-aspect) cannot apply: the model $model takes the centre of a photo. " +
            "To fit in the whole photo, give withSize (--size) too"
        )
      case keepsItAlready => keepsItAlready
    }

  private def requireSense(recipe: PixelRecipe, userScales: Boolean, model: String): Unit = {
    def refuse(reason: String): Nothing = throw new IllegalArgumentException(reason)
    if (userScales && recipe.scale.isForFractions)
      refuse(
        s"the ${recipe.scale} for the model $model suit values from 0 to 1, but pixels run from 0 to 255: " +
          "multiply both by 255 for withMean (--mean) and withStd (--std)"
      )
    if (recipe.layout.channels == 1) {
      if (recipe.bgr) refuse(s"withBgr (--bgr) cannot apply: the model $model takes grey photos")
      if (!recipe.scale.isGrey)
        refuse(
          s"the model $model takes grey photos, so the ${recipe.scale} cannot apply: " +
            "give withMean (--mean) and withStd (--std) three equal values each"
        )
    }
  }
}
