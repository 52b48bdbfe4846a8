package org.apache.mxnet.cli

import java.awt.Color
import java.io.{ByteArrayOutputStream, IOException, OutputStream, PrintStream}
import java.nio.file.{Files, Path}
import java.util.Locale

import org.apache.mxnet.{NDArray, Shape, Symbol}
import org.apache.mxnet.infer.{OnnxModels, withTemporaries}
import org.apache.mxnet.infer.TestModels._

class CommandLineSuite extends CommandLineSpec {
  test("detect prints a table, in any locale") {
    val file = photo(tempDir().resolve("blobs.png"))
    val former = Locale.getDefault
    Locale.setDefault(Locale.GERMANY)
    val outcome =
      try detect(file)
      finally Locale.setDefault(former)
    val table = s"""$file (160x80): 2 objects
                   |  label  score   xmin   ymin   xmax   ymax
                   |  blue   0.750  0.500  0.000  1.000  0.500
                   |  red    0.600  0.125  0.250  0.375  0.750
                   |""".stripMargin
    assertEquals(outcome, Outcome(0, table, ""))
  }

  test("--json prints one line for each photo, in order, and a failure sets the status") {
    assume(!isWindows, "a name may not hold quotes there")
    val folder = tempDir()
    val (odd, missing) = (photo(folder.resolve("a \"café\".PNG")), folder.resolve("missing.jpg"))
    val labels = Files.writeString(folder.resolve("names.txt"), "r\r\ng\r\n\"b\"\\é\r\n\r\n")
    val outcome = detect(missing, odd, "--json", "--threshold", 0.7, "--labels", labels)
    val blue = """{"label":"\"b\"\\é","classId":2,"score":0.75,"box":[0.5,0.0,1.0,0.5]}"""
    val escaped = odd.toString.replace("\"", "\\\"")
    val expected = s"""{"image":"$missing","error":"$missing: no such file"}
                      |{"image":"$escaped","width":160,"height":80,"detections":[$blue]}
                      |""".stripMargin
    assertEquals((outcome.status, outcome.out), (1, expected))
    assert(outcome.err.contains("missing.jpg"))
  }

  test("--mean and --std change what the model sees") {
    val file = Files.write(tempDir().resolve("dim.png"), encode(flat(new Color(100, 100, 100))))
    def labels(args: Any*) =
      detect(Seq(file, "--json") ++ args: _*).json.head("detections").arr.map(_("label").str)
    assert(labels().isEmpty)
    assertEquals(labels("--mean", "100,0,100", "--std", "1,0.5,1"), Vector("green"))
  }

  test("a folder gives its photos by name, whatever their extensions, and no other files") {
    val folder = tempDir()
    val photos = Seq("a.JPG", "b/inner.png", "c", "d.txt").map(name => photo(folder.resolve(name)))
    Seq(".hidden.png", ".git/x.png").foreach(name => photo(folder.resolve(name)))
    Files.writeString(folder.resolve("notes.txt"), "no photo")
    val outcome = detect(folder, "--json")
    assertEquals((outcome.status, outcome.json.map(_("image").str)), (0, photos.map(_.toString)))
    assert(detect(tempDir()).err.contains("holds no photos"))
  }

  test("results that cannot be written give status 1") {
    val full = new PrintStream((_ => throw new IOException("No space left on device")): OutputStream)
    val calls =
      Seq(detectCall(photo(tempDir().resolve("a.png")), "--json"), Seq("inspect", linear(tempDir())))
    for (call <- calls) {
      val err = new ByteArrayOutputStream
      assertEquals(Main.run(call.map(_.toString), Streams(full, new PrintStream(err))), 1)
      assert(err.toString.contains("standard output"))
    }
  }

  test("prepare leaves another model in its folder alone") {
    val own = Files.writeString(tempDir().resolve("model.safetensors"), "fine-tuned")
    val outcome = remx("prepare", own.getParent)
    assertEquals((outcome.status, Files.readString(own)), (2, "fine-tuned"))
    assert(outcome.err.contains("--overwrite"), outcome.err)
  }

  test("bench saves no outputs over its model") {
    val prefix = linear(tempDir())
    val params = Path.of(s"$prefix-0000.params")
    val before = Files.readAllBytes(params).toSeq
    assertEquals(remx("bench", prefix, "--input", "data=1x2", "--save-outputs", params).status, 2)
    assertEquals(Files.readAllBytes(params).toSeq, before)
  }

  test("a wrong call has status 2, names its cause and prints no result") {
    val file = photo(tempDir().resolve("blobs.png"))
    val outcomes = Seq(
      "subcommand" -> remx(),
      "PHOTO_OR_FOLDER" -> remx("detect"),
      "--colour" -> detect(file, "--colour"),
      "'512'" -> remx("detect", file, "--size", 512),
      "'1,2'" -> detect(file, "--mean", "1,2"),
      "50" -> detect(file, "--threshold", 50),
      "nowhere.txt" -> detect(file, "--labels", "nowhere.txt"),
      "tf32 cannot apply without a GPU" -> detect(file, "--precision", "tf32"),
      "needs --out" -> detect(file, "--overwrite"),
      "'int8'" -> detect(file, "--gpu", 0, "--precision", "int8"),
      "is in the way" -> detect(file, "--out", file),
      "nowhere-symbol.json" -> remx("detect", file, "--model", "nowhere"),
      "not a detector" -> remx(
        "detect",
        file,
        "--model",
        meanColour(tempDir()),
        "--size",
        "4x4",
        "--std",
        "1,1,1"
      ),
      "'data'" -> remx("bench", linear(tempDir()), "--input", "data")
    )
    for ((cause, outcome) <- outcomes) {
      assertEquals((outcome.status, outcome.out), (2, ""), cause)
      assert(outcome.err.contains(cause) && !outcome.err.contains("\tat "), outcome.err)
    }
  }

  test("a damaged checkpoint has status 1 and a one-line message") {
    val prefix = blobDetector(tempDir())
    Files.write(Path.of(s"$prefix-0000.params"), Array[Byte](1, 2, 3))
    val outcome = remx("detect", photo(tempDir().resolve("blobs.png")), "--model", prefix)
    assertEquals((outcome.status, outcome.err.trim.count(_ == '\n')), (1, 0))
    assert(outcome.err.contains("model-0000.params"))
    assertEquals(remx("inspect", prefix).status, 1)
  }

  test("--help lists the commands, and each command's flags") {
    val commands = Seq("detect", "inspect", "bench", "prepare")
    assert(commands.forall(remx("--help").out.contains))
    assertEquals(commands.map(remx(_, "--help").status).distinct, Seq(0))
    assert(remx("detect", "--help").out.contains("--keep-aspect"))
  }

  test("inspect tells inputs from weights and labels, and names unsupported operators") {
    val prefix = linear(tempDir())
    def lines = remx("inspect", prefix).out.split("\n").toSet[String].map(_.trim.replaceAll(" +", " "))
    val expected = Set("inputs data", "training labels out_label", "outputs out_output", "FullyConnected 1")
    assertEquals(expected + "weights 9 values" + "unsupported operators none" -- lines, Set.empty[String])
    Files.delete(Path.of(s"$prefix-0000.params"))
    assertEquals(expected -- lines, Set.empty[String])
    assertEquals((remx("inspect", prefix).status, remx("inspect", prefix, "--epoch", 3).status), (0, 1))
    val symbol = Path.of(s"$prefix-symbol.json")
    Files.writeString(symbol, Files.readString(symbol).replace("FullyConnected", "WarpCTC"))
    assert(lines("unsupported operators WarpCTC"))
  }

  test("inspect shows the preprocessing and where it is stated, and a call's shapes and memory") {
    val prefix = meanColour(tempDir())
    def lines(args: Any*) =
      remx(Seq[Any]("inspect", prefix) ++ args: _*).out
        .split("\n")
        .toSet[String]
        .map(_.trim.replaceAll(" +", " "))
    assert(lines()("size not stated give --size"), lines())
    write(
      Path.of(prefix).resolveSibling("preprocessor_config.json"),
      """{"size": {"height": 500, "width": 1000}}"""
    )
    val shown = lines()
    val expected =
      Set("size stretched to 1000x500 from preprocessor_config.json", "a call on data (1,3,500,1000)")
    assert(expected.subsetOf(shown) && shown.exists(_.matches("gives .* [(]1,3[)]")), shown)
    val megabytes = shown.filter(_.startsWith("and needs")).map(_.split(' ')(2).toDouble)
    assert(megabytes.exists(_ >= 6), shown)
    assert(lines("--input", "data=2x3x4x4")("a call on data (2,3,4,4)"))
  }

  test("--version tells the build, the instruction set and the GPUs") {
    val outcome = remx("--version")
    assert(outcome.status == 0 && outcome.out.contains("engine: remx-build-"), outcome)
    assert(
      outcome.out.linesIterator.exists(_.matches("instruction set: (avx512|avx2|neon|portable)")),
      outcome
    )
    assert(
      outcome.out.contains(if (org.apache.mxnet.Context.numGpus == 0) "GPUs: none" else "GPUs: gpu(0) "),
      outcome
    )
  }

  test("inspect names the operators that have no GPU kernel") {
    val prefix = save(tempDir(), Nil)(op("erfinv", op("relu", Symbol.Variable("data"))())() -> Map.empty)
    assert(remx("inspect", prefix).out.split("\n").exists(_.matches(" *no GPU kernel +erfinv *")))
  }

  test("inspect prints the plan for a shape") {
    val steps = remx("inspect", linear(tempDir()), "--plan", "--input", "data=5x2").out.split("\n").drop(2)
    assertEquals(
      steps.map(_.trim.replaceAll("^([a-z]+)[0-9]+", "$1").split(" +").toList).toList,
      List(List("fullyconnected", "Dense", "(5,2)", "->", "(5,3)"))
    )
  }

  test("inspect and bench take an ONNX file, and safetensors for its inputs and outputs") {
    val folder = tempDir()
    val (model, inputs, outputs) =
      (OnnxModels.arithmetic(folder.resolve("a.onnx")), s"$folder/i.safetensors", s"$folder/o.safetensors")
    val described = remx("inspect", model).out
    assert(
      Seq("x (?,2) float32", "product (?,2) float32", "2 values", "Mul").forall(described.contains),
      described
    )
    withTemporaries {
      NDArray.save(inputs, Map("x" -> array(1, 2)(1, 2), "y" -> NDArray.array(Array(3f), Shape())))
      assertEquals(
        remx("bench", model, "--inputs", inputs, "--save-outputs", outputs, "--seconds", 0).status,
        0
      )
      assertEquals(
        NDArray.load2Map(outputs),
        Map("sum" -> array(1, 2)(11, 22), "product" -> array(1, 2)(3, 6))
      )
    }
  }

  test("bench runs given inputs, saves the outputs and reports each layer") {
    val folder = tempDir()
    val (inputs, outputs) = (folder.resolve("in.params"), folder.resolve("out.params"))
    withTemporaries(NDArray.save(inputs.toString, Map("data" -> array(2, 2)(1, 2, 3, 4))))
    val flags =
      Seq[Any]("--inputs", inputs, "--save-outputs", outputs, "--threads", 1, "--callers", 2, "--seconds", 0)
    val result = remx(Seq("bench", linear(folder), "--json") ++ flags: _*).json.head
    assertEquals(Seq("threads", "calls").map(result(_).num), Seq(1.0, 6.0))
    assert(result("median_ms").num > 0 && result("first_answer_ms").num > result("open_ms").num)
    assert(result("layers").arr.nonEmpty)
    withTemporaries(assertEquals(NDArray.load2Array(outputs.toString).head, array(2, 3)(1, 2, 13, 3, 4, 17)))
  }

  test("bench finds a photo's layout, or takes shapes") {
    def inputs(args: Any*) =
      remx(Seq("bench", "--seconds", "0") ++ args: _*).out.split("\n").head.split(" +").last
    assertEquals(inputs(mirror(tempDir(), channelsLast = true), "--size", "8x4"), "(1,4,8,3)")
    assertEquals(inputs(linear(tempDir()), "--input", "data=5x2"), "(5,2)")
  }
}
