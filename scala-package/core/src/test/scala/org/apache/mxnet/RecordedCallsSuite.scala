package org.apache.mxnet

import java.nio.file.{Files, Path}

import scala.util.{Failure, Success, Try}

import com.google.gson.{JsonArray, JsonObject, JsonParser}
import org.apache.mxnet.Compat.Converters._

/** Replays what MXNet 1.9.1 computed and wrote. */
class RecordedCallsSuite extends RemxSuite {
  private val groups = Seq(
    "tensor" -> 2233,
    "nn" -> 1089,
    "detection" -> 287,
    "image" -> 147,
    "linalg" -> 186,
    "random" -> 24,
    "sparse" -> 30
  )

  private type Runner = (String, Seq[NDArray], Map[String, String]) => Seq[NDArray]

  for ((group, count) <- groups) {
    test(s"NDArray.invoke repeats the $count recorded $group calls") {
      assertEquals(recorded(group).length, count)
      assertRepeated(group, recorded(group), NDArray.invoke(_, _, _))
    }

    test(s"an Executor repeats the recorded $group calls that succeeded") {
      assertRepeated(group, recorded(group).filterNot(_.has("error")), asGraph)
    }
  }

  test("params files of every format read as MXNet reads them") {
    val folder = sharedFile("checkpoints/formats")
    val expected = JsonParser.parseString(Files.readString(folder.resolve("expected.json"))).getAsJsonObject
    for ((file, entries) <- expected.asMap.asScala)
      new NumpyScope(file.startsWith("v3")).withScope(ResourceScope.using() {
        val wanted = entries.getAsJsonArray.asScala.map(_.getAsJsonObject).toVector
        val (names, arrays) = NDArray.load(folder.resolve(file).toString)
        assertEquals(names.toVector, wanted.map(_.get("name")).filterNot(_.isJsonNull).map(_.getAsString))
        assertEquals(arrays.length, wanted.length)
        for ((array, want) <- arrays.zip(wanted)) {
          assertEquals(array.dtype.toString, want.get("dtype").getAsString)
          assertEquals(array.shape.toVector, want.getAsJsonArray("shape").asScala.map(_.getAsInt).toVector)
          val values = want.getAsJsonArray("values").asScala.map(_.getAsJsonPrimitive).map { value =>
            if (!value.isBoolean) value.getAsDouble else if (value.getAsBoolean) 1.0 else 0.0
          }
          assertEquals(array.toFloat64Array.toVector, values.toVector)
        }
      })
  }

  private def recorded(group: String): Vector[JsonObject] = {
    val lines = Files.readAllLines(sharedFile(s"operators/cases/$group/cases.jsonl"))
    lines.asScala.toVector.map(JsonParser.parseString(_).getAsJsonObject)
  }

  private def asGraph(operator: String, inputs: Seq[NDArray], attrs: Map[String, String]): Seq[NDArray] = {
    val names = inputs.indices.map(index => s"input$index")
    val symbol = Symbol.createFromListedSymbols(operator)(names.map(Symbol.Variable(_)).toArray, attrs)
    val arrays = names.zip(inputs).toMap
    val executor = Symbol.loadJson(symbol.toJson).bind(Context.cpu(), arrays, Nil, "null", arrays, null, null)
    executor.forward()
    executor.outputs.toVector
  }

  private def assertRepeated(group: String, all: Vector[JsonObject], run: Runner): Unit = {
    val folder = sharedFile(s"operators/cases/$group")
    val failures = all.groupBy(_.get("np_shape").getAsBoolean).toVector.flatMap { case (numpy, calls) =>
      new NumpyScope(numpy).withScope(ResourceScope.using() {
        val arrays =
          NDArray.load2Map(folder.resolve(if (numpy) "arrays-np.params" else "arrays.params").toString)
        calls.flatMap(call =>
          replay(call, arrays, folder, run).map(why => s"${call.get("id").getAsString}: $why")
        )
      })
    }
    assert(failures.isEmpty, s"${failures.length} calls differ:\n${failures.take(30).mkString("\n")}")
  }

  /** Why the call fails, if it does. */
  private def replay(
      call: JsonObject,
      arrays: Map[String, NDArray],
      folder: Path,
      run: Runner
  ): Option[String] =
    ResourceScope.using() {
      def lookUp(keys: JsonArray) = keys.asScala.map(key => arrays(key.getAsString)).toVector
      val attrs = call.getAsJsonObject("attrs").asMap.asScala.map {
        case ("filename", value) => "filename" -> folder.resolve(value.getAsString).toString
        case (key, value) => key -> value.getAsString
      }
      val inputs = lookUp(call.getAsJsonArray("inputs")).map(_.copy())
      Try(run(call.get("op").getAsString, inputs, attrs.toMap)) match {
        case Failure(_: MXNetError) if call.has("error") => None
        case Failure(error) => Some(error.toString)
        case Success(_) if call.has("error") => Some("accepted, but should be rejected")
        case Success(got) =>
          val want = lookUp(call.getAsJsonArray("outputs"))
          def specs(arrays: Seq[NDArray]) =
            arrays.map(array => s"${array.dtype} ${array.shape}").mkString(", ")
          if (specs(got) != specs(want)) Some(s"got ${specs(got)}, want ${specs(want)}")
          else {
            val (rtol, atol) = (call.get("rtol").getAsDouble, call.get("atol").getAsDouble)
            got.indices.find(i => !agree(got(i), want(i), rtol, atol)).map(i => s"output $i differs")
          }
      }
    }

  private def agree(got: NDArray, want: NDArray, rtol: Double, atol: Double): Boolean =
    if (got.dtype == DType.Int64 && rtol == 0 && atol == 0)
      got.internal.getRaw.sameElements(want.internal.getRaw)
    else
      got.toFloat64Array.zip(want.toFloat64Array).forall { case (a, b) =>
        a == b || (a.isNaN && b.isNaN) || (!b.isInfinite && math.abs(a - b) <= atol + rtol * math.abs(b))
      }
}
