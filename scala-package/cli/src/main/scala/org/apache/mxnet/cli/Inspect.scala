package org.apache.mxnet.cli

import java.nio.file.Files
import java.util.concurrent.Callable

import scala.util.{Failure, Success, Try}

import com.google.gson.JsonParser
import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.MXNetError
import org.apache.mxnet.infer.loading.Weights
import org.apache.mxnet.infer.withTemporaries
import org.apache.mxnet.internal.jni.{ModelNatives, Native}
import picocli.CommandLine.{Command, ExitCode, Parameters, Option => Flag}

@Command(
  name = "inspect",
  description = Array(
    "List a model's inputs, outputs and operators, and any that are unsupported or lack a GPU kernel."
  )
)
private[cli] final class Inspect(streams: Streams) extends Callable[Int] {
  @Parameters(
    paramLabel = "PREFIX",
    description = Array("A checkpoint's prefix, or a folder made by 'prepare'.")
  )
  var model: String = _

  @Flag(names = Array("--epoch"), paramLabel = "N", description = Array(Arguments.EpochHelp))
  var epoch: Integer = _

  def call(): Int = withTemporaries {
    val source = Arguments.modelSource(model)
    // A graph is worth describing even without its weights.
    val weights: Try[Weights] =
      try Success(source.weights(Option(epoch).fold(0)(_.intValue)))
      catch { case failure: MXNetError => Failure(failure) }
    val survey =
      try
        JsonParser
          .parseString(Native.call(ModelNatives.survey(source.symbolJson, weights.fold(_ => 0L, _.handle))))
          .getAsJsonObject
      catch { case failure: MXNetError => throw new MXNetError(s"$model: ${failure.getMessage}") }
    def names(key: String) = survey.getAsJsonArray(key).asScala.toVector.map(_.getAsString)
    def listed(names: Seq[String]) = if (names.isEmpty) "none" else names.mkString(", ")

    val summary = Seq(
      Seq(
        "inputs",
        listed(names("inputs").filter(name => weights.isSuccess || !Inspect.isNamedAsWeight(name)))
      ),
      Seq("training labels", listed(names("labels"))),
      Seq("outputs", listed(names("outputs"))),
      Seq("weights", if (weights.isFailure) "not read" else s"${survey.get("values")} values"),
      Seq("unsupported operators", listed(names("unsupported"))),
      Seq(
        "no GPU kernel",
        if (names("unsupported").isEmpty) listed(names("withoutGpuKernel")) else "not checked"
      )
    )
    val operators = survey.getAsJsonObject("operators").asMap.asScala.toVector.map { case (name, count) =>
      Seq(name, count.toString)
    }
    val lines =
      Table.lines(summary, textColumns = 2) ++ ("" +: Table.lines(Seq("operator", "count") +: operators, 1))
    (model +: lines).foreach(streams.out.println)
    weights.failed.toOption.fold(ExitCode.OK) { failure =>
      val isGraphAlone = epoch == null && Arguments.modelFiles(model, 0).count(Files.exists(_)) == 1
      val kind = if (isGraphAlone) "warning" else "error"
      streams.err.println(s"$kind: inputs are told from weights by name, because of ${failure.getMessage}")
      if (isGraphAlone) ExitCode.OK else ExitCode.SOFTWARE
    }
  }
}

private object Inspect {
  private val WeightEndings = Seq("weight", "bias", "gamma", "beta", "_mean", "_var")

  private def isNamedAsWeight(variable: String) = WeightEndings.exists(variable.endsWith)
}
