package org.apache.mxnet.cli

import java.nio.file.Path

import org.apache.mxnet.{DType, DataDesc, NDArray, Shape}
import org.apache.mxnet.infer.{ModelOptions, ModelSource, Predictor}
import org.apache.mxnet.infer.vision.{InputLayout, Size}
import org.apache.mxnet.internal.closing
import picocli.CommandLine.{Option => Flag}

/** The flags that say what a model is fed with, to time it or to plan it. */
private[cli] final class FeedFlags {
  @Flag(
    names = Array("--size"),
    paramLabel = "WxH",
    description = Array(
      "Feed one random photo of this size. Default: the shapes that the model declares, else 224x224."
    )
  )
  var size: String = _

  @Flag(
    names = Array("--input"),
    paramLabel = "NAME=SHAPE",
    description = Array(
      "Or feed random values from 0 to 1 (ones for integers), as in data=1x3x224x224. Repeat it for each input."
    )
  )
  var shapes: Array[String] = _

  @Flag(
    names = Array("--inputs"),
    paramLabel = "FILE",
    description = Array("Or feed the named arrays of this params, safetensors or npz file.")
  )
  var inputsFile: Path = _

  def count: Int = Seq[AnyRef](size, shapes, inputsFile).count(_ != null)

  /** An array for each input, in the current scope. */
  def arrays(source: ModelSource, options: ModelOptions): Vector[(String, NDArray)] = {
    require(count <= 1, "give only one of --size, --input and --inputs")
    if (inputsFile != null) {
      val (names, arrays) = NDArray.load(FileNames.text(inputsFile))
      require(names.nonEmpty, s"the arrays in $inputsFile have no names")
      names.toVector.zip(arrays)
    } else {
      val asked = Option(shapes).map(_.toVector.map(namedShape))
      closing(Predictor.open(source, options)) { predictor =>
        val named = asked.getOrElse(ownShapes(predictor))
        named.map { case (name, shape) => name -> filled(shape, predictor.inputs.find(_.name == name)) }
      }
    }
  }

  private def filled(shape: Shape, input: Option[DataDesc]): NDArray = {
    val dtype = input.fold(DType.Float32)(_.dtype)
    if (!dtype.toString.contains("float")) NDArray.ones(shape, dtype = dtype)
    else NDArray.invoke("_random_uniform", Nil, Map("shape" -> shape.toString)).head
  }

  private def namedShape(text: String): (String, Shape) = text.splitAt(text.lastIndexOf('=') + 1) match {
    case ("", _) => Arguments.refuse("--input", text, "data=1x3x224x224")
    case (name, extents) => name.init -> Shape(Arguments.extents("--input", extents, "data=1x3x224x224"): _*)
  }

  /** A batch of one, of the declared shapes or else of photos. */
  private def ownShapes(predictor: Predictor): Vector[(String, Shape)] = {
    val declared = predictor.inputs.toVector.map { input =>
      input.name -> input.shape.toVector.zipWithIndex.map { case (extent, axis) =>
        if (axis == 0) extent max 1 else extent
      }
    }
    val isComplete = declared.forall { case (_, extents) => extents.nonEmpty && extents.forall(_ > 0) }
    declared match {
      case _ if isComplete && size == null =>
        declared.map { case (name, extents) => name -> Shape(extents: _*) }
      case Seq((name, extents)) =>
        val (width, height) = Option(size).fold((224, 224))(Arguments.widthAndHeight)
        val photo = Size(width, height)
        Vector(name -> InputLayout.of(predictor.model, photo, InputLayout.in(extents)).shapeOf(photo))
      case _ =>
        throw new IllegalArgumentException(
          s"give --input or --inputs: the model lacks ${declared.map(_._1).mkString(", ")}, whose shapes it leaves open"
        )
    }
  }
}
