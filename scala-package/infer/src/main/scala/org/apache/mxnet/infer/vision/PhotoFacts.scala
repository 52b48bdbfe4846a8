package org.apache.mxnet.infer.vision

import scala.util.Try

import org.apache.mxnet.Shape
import org.apache.mxnet.infer.{ModelOptions, ModelSource}
import org.apache.mxnet.infer.loading.NativeModel
import org.apache.mxnet.internal.closing

/** The named shapes that go into one call and come out of it, and the native memory that it takes. */
private[mxnet] final case class CallFacts(
    inputs: Seq[(String, Shape)],
    outputs: Seq[(String, Shape)],
    bytes: Long
)

private[mxnet] object CallFacts {
  def of(model: NativeModel, inputs: Seq[Shape]): CallFacts = CallFacts(
    model.inputs.map(_.name).zip(inputs),
    model.outputNames.zip(model.outputShapes(inputs)),
    model.callBytes(inputs)
  )
}

/**
 * @param preprocessing rows of a subject, its value and where that is stated
 * @param call for the largest photo of usual proportions, if the model states a size
 */
private[mxnet] final case class PhotoFacts(preprocessing: Seq[Seq[String]], call: Option[CallFacts])

/** What a model states about photos, even if that is too little to open it as a photo model. */
private[mxnet] object PhotoFacts {
  private val UsualSize = Size(224, 224)

  /** Throws if the model takes no photo. */
  def of(source: ModelSource, epoch: Int): PhotoFacts = describing(source, epoch) { (model, described) =>
    val reading = Try {
      if (described.readsPreprocessorFile) PreprocessorConfig.find(source.folder, described.processor)
      else None
    }
    val file = reading.toOption.flatten
    def stated[A](inFile: Option[A], own: => Option[A]): Option[(A, String)] =
      inFile.map(_ -> ModelSource.PreprocessorFile).orElse(own.map(_ -> "the model"))
    def row(subject: String, flags: String, fact: Option[(String, String)]): Seq[String] =
      fact.fold(Seq(subject, "not stated", s"give $flags"))(its => Seq(subject, its._1, s"from ${its._2}"))

    val framing = stated[Framing](file.flatMap(_.framing), described.framing.toOption)
    val size = framing.map(_._1.largestInput)
    val layout = InputLayout.of(model, size.getOrElse(UsualSize), described.layout)
    val filter = stated[Filter](file.flatMap(_.filter), None)
    val scale = stated[PixelScale](file.flatMap(_.scale), described.scale)
    val colours = if (layout.channels == 1) "grey" else if (file.exists(_.flipsChannels)) "BGR" else "RGB"
    val rows = Seq(
      row("size", "--size", framing.map(its => inWords(its._1) -> its._2)),
      filter.fold(Seq("filter", described.filter.name, ""))(its =>
        Seq("filter", its._1.name, s"from ${its._2}")
      ),
      row("pixels", "--mean and --std", scale.map(its => its._1.toString -> its._2)),
      Seq("layout", s"${layout.name}, $colours", ""),
      row("labels", "--labels", described.labels.map(its => s"${its.names.size} names" -> its.origin))
    )
    reading.fold(
      failure => PhotoFacts(Seq(Seq("preprocessing", failure.getMessage, "")), None),
      _ =>
        PhotoFacts(rows, size.map(own => CallFacts.of(model, PhotoInputs.shapes(model, layout.shapeOf(own)))))
    )
  }

  private def describing[A](source: ModelSource, epoch: Int)(use: (NativeModel, PhotoDescription) => A): A =
    NativeModel.open[A](source, new ModelOptions().withEpoch(epoch))(PhotoInputs.of) { (model, file) =>
      closing(model)(_ => use(model, source.describe(model, file)))
    }

  private def inWords(framing: Framing): String = framing match {
    case Framing.Resized(sizing) => resizing(sizing)
    case Framing.Cropped(sizing, crop, _) => s"${resizing(sizing)}, then the central $crop"
    case _ => s"fitted into ${framing.largestInput}, on a border"
  }

  private def resizing(sizing: Sizing): String = sizing match {
    case Sizing.Exactly(size) => s"stretched to $size"
    case Sizing.Unchanged => "the photo's own"
    case Sizing.ShortEdge(edge, longest) =>
      s"short edge $edge" + longest.fold("")(n => s", long edge at most $n")
    case Sizing.InPatches(inner, patch) => s"${resizing(inner)}, in patches of $patch"
    case _ => s"in proportion, as to ${sizing.largest}"
  }
}
