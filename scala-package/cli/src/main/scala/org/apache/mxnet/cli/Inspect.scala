package org.apache.mxnet.cli

import java.nio.file.Files
import java.util.concurrent.Callable

import com.google.gson.JsonParser
import org.apache.mxnet.Compat.Converters._
import org.apache.mxnet.{Context, DataDesc, MXNetError, Shape}
import org.apache.mxnet.infer.{ModelOptions, ModelSource, Predictor, withTemporaries}
import org.apache.mxnet.infer.families.Survey
import org.apache.mxnet.infer.loading.NativeModel
import org.apache.mxnet.infer.vision.{CallFacts, PhotoFacts}
import org.apache.mxnet.internal.closing
import picocli.CommandLine.{Command, ExitCode, Mixin, Parameters, Option => Flag}

@Command(
  name = "inspect",
  description = Array(
    "Show a model's shapes, preprocessing and memory, and its operators, with any that are unsupported or " +
      "lack a GPU kernel."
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
    require(
      showsPlan || (modelFlags.gpu == null && modelFlags.threads == null),
      "--gpu and --threads need --plan"
    )
    val (source, options) = (Arguments.modelSource(model).fetched, modelFlags.options)
    withTemporaries(if (showsPlan) printPlan(source, options) else printSurvey(source))
  }

  private def fed(source: ModelSource): Vector[DataDesc] =
    feed.arrays(source, new ModelOptions().withEpoch(modelFlags.epoch)).map { case (name, array) =>
      DataDesc(name, array.shape, array.dtype)
    }

  /** A model need not take photos, nor state its shapes, so only inputs that the user gave can be wrong. */
  private def usage(source: ModelSource): Seq[String] = {
    def ifPossible[A](facts: => A): Option[A] =
      try Some(facts)
      catch { case _: MXNetError | _: IllegalArgumentException => None }
    def fedCall: CallFacts = {
      val inputs = fed(source)
      closing(Predictor.open(source, inputs, modelFlags.options)) { predictor =>
        CallFacts.of(predictor.model, inputs.map(_.shape))
      }
    }
    def shapes(named: Seq[(String, Shape)]) =
      named.map(one => s"${one._1} ${if (one._2.length == 0) "(?)" else one._2.toString}").mkString(", ")

    val photo = ifPossible(PhotoFacts.of(source, modelFlags.epoch))
    val facts = if (feed.count > 0) Some(fedCall) else photo.flatMap(_.call).orElse(ifPossible(fedCall))
    val rows =
      facts.fold(Seq(Seq("a call", "give --size, --input or --inputs to see its shapes and memory"))) { one =>
        Seq(
          Seq("a call on", shapes(one.inputs)),
          Seq("gives", shapes(one.outputs)),
          Seq("and needs", s"${Table.decimal(one.bytes / 1e6, 1)} MB, beside the weights")
        )
      }
    photo.toList.flatMap(its => "" +: Table.lines(its.preprocessing, 3)) ++ ("" +: Table.lines(rows, 2))
  }

  private def printPlan(source: ModelSource, options: ModelOptions): Int = {
    val inputs = fed(source)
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
    val canRun = unreadWeights.isEmpty && names("unsupported").isEmpty
    val lines = Table.lines(summary, textColumns = 2) ++ (if (canRun) usage(source) else Nil) ++
      ("" +: Table.lines(Seq("operator", "count") +: operators, 1))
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
