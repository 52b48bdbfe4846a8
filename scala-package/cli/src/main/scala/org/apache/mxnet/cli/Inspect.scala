package org.apache.mxnet.cli

import java.nio.file.Files
import java.util.concurrent.Callable

import com.google.gson.JsonParser
import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.{Context, DataDesc}
import org.apache.mxnet.infer.{ModelOptions, ModelSource, Predictor, closing, withTemporaries}
import org.apache.mxnet.infer.families.Survey
import org.apache.mxnet.infer.loading.NativeModel
import picocli.CommandLine.{Command, ExitCode, Mixin, Parameters, Option => Flag}

@Command(
  name = "inspect",
  description = Array(
    "List a model's inputs, outputs and operators, and any that are unsupported or lack a GPU kernel."
  )
)
private[cli] final class Inspect(streams: Streams) extends Callable[Int] {
  @Parameters(paramLabel = "MODEL", description = Array(Arguments.ModelHelp))
  var model: String = _

  @Flag(
    names = Array("--plan"),
    description = Array(
      "Print the planned steps instead, for inputs given as in bench. With --gpu, none need be there."
    )
  )
  var showsPlan: Boolean = false

  @Mixin var feed: FeedFlags = new FeedFlags

  @Mixin var modelFlags: ModelFlags = new ModelFlags

  def call(): Int = {
    require(showsPlan || feed.count == 0, "--size, --input and --inputs need --plan")
    require(
      showsPlan || (modelFlags.gpu == null && modelFlags.threads == null),
      "--gpu and --threads need --plan"
    )
    val (source, options) = (Arguments.modelSource(model).fetched, modelFlags.options)
    withTemporaries(if (showsPlan) printPlan(source, options) else printSurvey(source))
  }

  private def printPlan(source: ModelSource, options: ModelOptions): Int = {
    val inputs =
      feed.arrays(source, new ModelOptions().withEpoch(modelFlags.epoch)).map { case (name, array) =>
        DataDesc(name, array.shape, array.dtype)
      }
    val lacksGpu = modelFlags.gpu != null && Context.numGpus == 0
    if (lacksGpu)
      streams.err.println("note: found no GPU, so these are the steps for any, and none has been tried")
    val steps =
      if (lacksGpu) NativeModel.planForAnyGpu(source, options, inputs)
      else closing(Predictor.open(source, inputs, options))(_.model.plan(inputs.map(_.shape)))
    val heading = s"$model, for ${inputs.map(input => s"${input.name} ${input.shape}").mkString(", ")}"
    (heading +: Table.lines(Vector("node", "step", "shapes") +: steps, textColumns = 3))
      .foreach(streams.out.println)
    if (modelFlags.gpu != null) {
      val onHost = NativeModel.hostSteps(steps)
      streams.out.println(s"host steps: ${if (onHost.isEmpty) "none" else onHost.mkString(", ")}")
    }
    ExitCode.OK
  }

  private def printSurvey(source: ModelSource): Int = {
    val Survey(json, unreadWeights) = source.survey(modelFlags.epoch)
    val survey = JsonParser.parseString(json).getAsJsonObject
    def names(key: String) = survey.getAsJsonArray(key).asScala.toVector.map(_.getAsString)
    def listed(names: Seq[String]) = if (names.isEmpty) "none" else names.mkString(", ")

    val summary = Seq(
      Seq(
        "inputs",
        listed(names("inputs").filter(name => unreadWeights.isEmpty || !Inspect.isNamedAsWeight(name)))
      ),
      Seq("training labels", listed(names("labels"))),
      Seq("outputs", listed(names("outputs"))),
      Seq("weights", if (unreadWeights.nonEmpty) "not read" else s"${survey.get("values")} values"),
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
    unreadWeights.fold(ExitCode.OK) { failure =>
      val isGraphAlone = modelFlags.epoch == 0 && !source.filesOnDisk(0).exists { case (name, file) =>
        name.endsWith(".params") && Files.exists(file)
      }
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
