package org.apache.mxnet.gpukit

import java.nio.file.{Files, Path}
import java.util.concurrent.FutureTask

import scala.util.Try

import org.apache.mxnet._
import org.apache.mxnet.gpukit.GpuCheck._
import org.apache.mxnet.infer._
import org.apache.mxnet.infer.TestModels.op
import org.apache.mxnet.internal.closing

/** What lies around a model: its photos, its batches, its arrays and its memory. */
private[gpukit] object Serving {
  def checks(scratch: Path): Seq[Check] = Seq[Check](
    "resizing" -> (() => Resizing.matchesTheCpu()),
    "batches" -> (() => batches(scratch)),
    "models that cannot take batches" -> (() => unbatchable(scratch)),
    "device arrays" -> (() => deviceArrays(scratch))
  )

  /** A square of red, green or blue, whose place and colour follow from `index`. */
  private def square(index: Int, width: Int = 32): Photo = {
    val pixels = new Array[Byte](3 * width * 16)
    for (y <- index % 7 until index % 7 + 8; x <- index % 11 until index % 11 + 4)
      pixels(3 * (y * width + x) + index % 3) = (255 - index).toByte
    Photo.bgr(pixels, width, 16, 3, s"square $index")
  }

  private val Damaged = Photo.encoded(Array[Byte](-1, -40, -1, 0), "damaged")

  private def sized(options: ModelOptions) = options.withSize(32, 16)

  /** The answers, and how many photos had been taken but not answered when each came. */
  private def streamed[A](photos: Seq[Photo])(each: Iterator[Photo] => ((Photo, Try[A]) => Unit) => Unit) = {
    var (taken, answers, ahead) = (0, Vector.empty[Either[String, A]], Vector.empty[Int])
    each(photos.iterator.map { photo =>
      taken += 1
      photo
    }) { (photo, answer) =>
      expectEqual(photo, photos(answers.size), "the next photo")
      ahead :+= taken - answers.size
      answers :+= answer.toEither.left.map(_.getMessage)
    }
    (answers, ahead)
  }

  private def batches(scratch: Path): String = {
    val photos = Vector.tabulate(85)(index => if (index % 13 == 0) Damaged else square(index))
    val blobs = TestModels.blobDetector(folderIn(scratch))
    def found(options: ModelOptions) =
      closing(Detector.open(blobs, sized(options)))(detector =>
        streamed[Detections](photos)(detector.detectEach)
      )
    val (onGpu, ahead) = found(OnGpu)
    expectEqual(onGpu.map(_.map(_.toVector)), found(OnCpu)._1.map(_.map(_.toVector)), "the detections")
    expectEqual(onGpu.count(_.exists(_.size == 1)), photos.count(_ != Damaged), "the photos with one square")
    // A model that had refused its first batches would by now be taking single photos.
    expectEqual(ahead(48), 32, "the photos under way")

    // Each photo keeps its own size, and its values come back as they went in.
    val folder = folderIn(scratch)
    Files.writeString(
      folder.resolve(ModelSource.PreprocessorFile),
      """{"image_processor_type": "ViTImageProcessor", "do_resize": false, "do_normalize": false, "do_rescale": false}"""
    )
    val (mirror, mixed) =
      (TestModels.mirror(folder), Vector.tabulate(21)(index => square(index, 16 + index % 3)))
    def values(options: ModelOptions) =
      closing(PhotoEmbedder.open(mirror, options.withOutput(lastLayer(mirror))))(
        _.embedAll(mixed).map(_.get.toSeq)
      )
    val embedded = values(OnGpu)
    expectEqual(embedded.map(_.size).distinct.size, 3, "the sizes of input")
    expect(embedded == values(OnCpu), "photos of several sizes differ from the CPU's")
    s"${photos.size + mixed.size} photos, some damaged and some of other sizes, answer as on the CPU"
  }

  private def lastLayer(prefix: String) = Symbol.load(s"$prefix-symbol.json").listOutputs().head

  private def unbatchable(scratch: Path): String = {
    val heads = Seq[(String, Symbol => Symbol)](
      "centres over the batch" -> (x =>
        op("broadcast_sub", x * 2f, op("mean", x)("axis" -> 0, "keepdims" -> true))()
      ),
      "reads only the first photo" -> (x =>
        op("broadcast_like", op("slice_axis", x)("axis" -> 0, "begin" -> 0, "end" -> 1), x)()
      ),
      "has no batch axis" -> (x => op("sum", x)("axis" -> 0)),
      "fixes its batch" -> (x => op("Reshape", x)("shape" -> "(1,3)"))
    )
    // The first batch starts and ends with the same photo, which alone would prove nothing.
    val photos = Vector.tabulate(50)(index => square(index % 15))
    for ((quirk, head) <- heads) {
      val prefix = TestModels.save(folderIn(scratch), Nil) {
        val planes = op("broadcast_mul", Symbol.Variable("data"), Symbol.Variable("gains"))()
        head(op("max", planes)("axis" -> "(2,3)")) -> Map("gains" -> TestModels.array(1, 3, 1, 1)(1, 2, 4))
      }
      val options = sized(OnGpu).withMean(0, 0, 0).withStd(1, 1, 1).withOutput(lastLayer(prefix))
      closing(PhotoEmbedder.open(prefix, options)) { embedder =>
        val (answers, ahead) = streamed[Array[Float]](photos)(embedder.embedEach)
        val alone = photos.map(photo => Right(embedder.embed(photo).toSeq))
        expectEqual(answers.map(_.map(_.toSeq)), alone, s"a model that $quirk")
        expectEqual(ahead(40), 2, s"the photos under way in a model that $quirk")
      }
    }
    s"${heads.size} kinds get their photos one by one"
  }

  /** `sum = a + 2 b` and `largest`, the greatest of each row of that. */
  private def twoInputs(scratch: Path): String = TestModels.save(folderIn(scratch), Nil) {
    val sum = op("broadcast_mul", Symbol.Variable("b"), Symbol.Variable("two"))() + Symbol.Variable("a")
    Symbol.Group(sum, op("max", sum)("axis" -> 1)) -> Map("two" -> TestModels.array(1, 1)(2))
  }

  private def deviceArrays(scratch: Path): String =
    closing(Predictor.open(twoInputs(scratch), OnGpu)) { predictor =>
      val (cpu, last) = (Context.cpu(), Context.gpu(Context.numGpus - 1))
      val places = Seq((Gpu, Gpu), (Gpu, cpu), (cpu, Gpu), (cpu, cpu), (Gpu, last), (Gpu, Gpu))
      val calls = for (((first, second), call) <- places.zipWithIndex) yield {
        // The one is a view at an odd address that queued work has yet to write, and the other needs converting.
        val a =
          (NDArray.array(Array(0f, 0, 0, 1, 2, 3, 6, 5, 4), Shape(3, 3), first) + call.toFloat).slice(1, 3)
        val b = NDArray.ones(Shape(2, 3), second, DType.Int32)
        val outputs = predictor.run(Map("a" -> a, "b" -> b)).values.toVector
        (outputs, if (first == Gpu || second == Gpu) Gpu else cpu, call)
      }
      for ((outputs, place, call) <- calls) {
        val wanted =
          Seq(Seq(3f, 4f, 5f, 8f, 7f, 6f), Seq(5f, 8f)).map(values => place -> values.map(_ + call))
        expectEqual(outputs.map(output => output.context -> output.toArray.toSeq), wanted, s"call $call")
      }
      s"${places.size} calls with inputs on either side"
    }

  def soak(scratch: Path, rounds: Int): String = {
    val (callers, photos) = (4, Vector(square(1), Damaged, square(2), square(3)))
    val (sums, blobs) = (twoInputs(scratch), TestModels.blobDetector(folderIn(scratch)))
    val before = held
    val growth = closing(Predictor.open(sums, OnGpu)) { predictor =>
      closing(Detector.open(blobs, sized(OnGpu))) { detector =>
        def round(index: Int): Unit = scoped {
          val ones = NDArray.ones(if (index % 2 == 0) Gpu else Context.cpu(), 1 + index % 3, 1000)
          expectEqual(predictor.predictWithNDArray(Vector(ones, ones)).last.toArray.head, 3f, "the sum")
          expectEqual(
            detector.detectAll(photos).count(_.toOption.exists(_.size == 1)),
            3,
            "the photos with a square"
          )
        }
        def together(count: Int): Unit = {
          val tasks =
            Vector.fill(callers)(new FutureTask[Unit](() => (0 until count / callers).foreach(round)))
          tasks.foreach(new Thread(_).start())
          tasks.foreach(_.get)
        }
        together(rounds / 2)
        val resident = residentMegabytes
        together(rounds / 2)
        val grown = residentMegabytes - resident
        // How many calls overlap, and so how many arenas there are, is up to chance. With one caller it is not.
        (0 until 6).foreach(round)
        val warm = held
        (0 until rounds / 10).foreach(round)
        expectEqual(held, warm, "the live objects and bytes")
        grown
      }
    }
    expectEqual(held, before, "the live objects and bytes after closing")
    expect(growth <= MostGrowthMegabytes, s"the process grew by $growth MB")
    s"$rounds rounds on $callers threads; the process grew by $growth MB in the second half, and all was given back"
  }

  /** The heap is fixed and touched from the start. This leaves room for compiled code and a late worker. */
  private val MostGrowthMegabytes = 64

  private def held: (Long, Long) = (NativeMemory.liveObjects, NativeMemory.liveBytes)

  private def residentMegabytes: Long = {
    val status = Files.readString(Path.of("/proc/self/status"))
    "VmRSS:\\s*(\\d+)".r.findFirstMatchIn(status).get.group(1).toLong / 1024
  }
}
