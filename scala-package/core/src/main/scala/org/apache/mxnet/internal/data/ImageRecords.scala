package org.apache.mxnet.internal.data

import java.nio.ByteBuffer
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.{Files, Path, Paths}
import java.util.SplittableRandom
import java.util.stream.IntStream

import scala.collection.mutable

import org.apache.mxnet._
import org.apache.mxnet.internal.closing

/** The photos of RecordIO files, augmented, normalised and laid out in planes of red, green and blue. */
private[mxnet] final class ImageRecords(options: Options) extends Examples {
  override val dataShape: Shape = options.shape("data_shape")
  options.check(
    dataShape.length == 3 && Set(1, 3)(dataShape.head) && dataShape.toLongs.product < (1 << 29),
    s"data_shape is $dataShape, not (channels, height, width) with 1 or 3 channels and under 2 GiB"
  )
  override val labelShape: Shape = Shape(options.int("label_width", Some(1), least = 1))
  override val lastBatch: Examples.LastBatch = Examples.lastBatch(options)
  override val threads: Int =
    math.min(options.int("preprocess_threads", Some(4), least = 1), Runtime.getRuntime.availableProcessors)
  options.ignore("verbose", "device_id", "shuffle_chunk_size", "shuffle_chunk_seed", "mean_a", "std_a")

  private val augmenter = new Augmenter(options, dataShape(2), dataShape(1))
  private val shuffles = options.flag("shuffle", default = false)
  private val seed = options.int("seed", Some(0))
  private val augmentationSeed = options.int("seed_aug", Some(seed))
  private val mirrors = options.flag("mirror", default = false)
  private val mirrorsHalf = options.flag("rand_mirror", default = false)
  private val scale = options.number("scale", 1)
  private val contrast = options.number("max_random_contrast", 0)
  private val illumination = options.number("max_random_illumination", 0)
  private val deviations = "rgb".toArray.map(colour => options.number(s"std_$colour", 1))
  private val colourMeans = "rgb".toArray.map(colour => options.number(s"mean_$colour", 0))
  options.check(!deviations.contains(0f), "std_r, std_g and std_b must not be 0")

  private val offsets = {
    val path = options.path("path_imgrec")
    new Offsets(options.text("path_imgidx") match {
      case Some(_) =>
        Vector((path, MXIndexedRecordIO.entries(options.path("path_imgidx")).map(_._2).sorted.toArray))
      case None =>
        Offsets
          .filesAt(path)
          .filter(file => file == path || !isCompanion(file))
          .map(file => (file, scan(file)))
    })
  }
  private val part = options.part(offsets.count)
  private val listedLabels = options.text("path_imglist").map(_ => readList(options.path("path_imglist")))

  /** What is taken from each value of a photo. */
  private val means: Array[Float] = options.text("mean_img") match {
    case Some(file) => meanImage(file)
    case None => Array.tabulate(dataShape.product)(i => colourMeans(i / dataShape.drop(1).product))
  }

  override def count: Int = part.length

  override def order(pass: Int): Int => Int =
    if (!shuffles) identity
    else {
      val places = Examples.shuffled(count, Examples.generator(seed, pass))
      places(_)
    }

  override def load(slots: Seq[Slot]): Unit = visit(slots) { (slot, record, picture, random) =>
    val labels = listedLabels.fold(record.labels) {
      _.getOrElse(record.id, throw new MXNetError(s"path_imglist has no line for its id ${record.id}"))
    }
    if (labels.length != labelShape.head)
      throw new MXNetError(s"it has ${labels.length} labels, but label_width is ${labelShape.head}")
    slot.label.asFloatBuffer.put(labels)
    slot.setId(record.id)
    normalise(picture, random, slot.data)
  }

  private def visit(slots: Seq[Slot])(use: (Slot, ImageRecord, Picture, SplittableRandom) => Unit): Unit =
    offsets.visit(slots, part.start)(new RecordReader(_)) { (reader, offset, slot) =>
      reader.seek(offset)
      val (bytes, random) =
        (reader.read(), Examples.generator(augmentationSeed, slot.pass, part(slot.example)))
      try {
        val record = ImageRecord.parse(bytes)
        use(slot, record, augmenter(Picture.decode(record.content, dataShape.head), random), random)
      } catch {
        case failure: MXNetError =>
          val message = s"${reader.file}: the record at offset $offset: ${failure.getMessage}"
          val isDamaged = failure.isInstanceOf[UnreadableImageException]
          throw (if (isDamaged) new UnreadableImageException(message) else new MXNetError(message))
            .initCause(failure)
      }
    }

  private def normalise(picture: Picture, random: SplittableRandom, target: ByteBuffer): Unit = {
    import picture.{channels, height, pixels, width}
    val isMirrored = mirrors || mirrorsHalf && random.nextBoolean()
    val gain = (1 + Augmenter.within(contrast, random)) * scale
    val lift = Augmenter.within(illumination, random) * scale
    val (row, planes) = (new Array[Float](width), target.asFloatBuffer)
    for (channel <- 0 until channels; y <- 0 until height) {
      val (factor, addend) = ((gain / deviations(channel)).toFloat, (lift / deviations(channel)).toFloat)
      var x = 0
      while (x < width) {
        val centred =
          (pixels((y * width + x) * channels + channel) & 0xff) - means((channel * height + y) * width + x)
        row(if (isMirrored) width - 1 - x else x) = centred * factor + addend
        x += 1
      }
      planes.put(row)
    }
  }

  /** Reads the file or, the first time, works it out from all photos and writes it. */
  private def meanImage(file: String): Array[Float] = ResourceScope.using() {
    if (!Files.exists(Paths.get(file)))
      NDArray.save(file, Map("mean_img" -> NDArray.array(average(), dataShape, Context.cpu())))
    val arrays = NDArray.load2Array(file)
    options.check(
      arrays.map(_.shape).toList == List(dataShape),
      s"$file holds ${arrays.map(_.shape).mkString(", ")}, not a mean image of $dataShape; remove it to have it made anew"
    )
    arrays.head.toArray
  }

  private def average(): Array[Float] = {
    val (channels, area) = (dataShape.head, dataShape.drop(1).product)
    val total = new Array[Long](channels * area)
    IntStream.range(0, threads).parallel.forEach { share =>
      for (examples <- (share until count by threads).grouped(256))
        visit(examples.map(new Slot(_, 0, null, null, null))) { (_, _, picture, _) =>
          total.synchronized(for (i <- total.indices) total(i) += picture.pixels(i) & 0xff)
        }
    }
    Array.tabulate(total.length)(i => (total(i % area * channels + i / area).toDouble / count).toFloat)
  }

  /** `im2rec` writes these beside its records. */
  private def isCompanion(file: Path): Boolean = Seq(".idx", ".lst").exists(file.toString.endsWith)

  private def scan(file: Path): Array[Long] = closing(new RecordReader(file)) { reader =>
    val starts = new mutable.ArrayBuilder.ofLong
    while (reader.hasNext) {
      starts += reader.position
      reader.skip()
    }
    starts.result()
  }

  /** Each line is an id, the labels and a photo's name, which is never read. */
  private def readList(file: Path): Map[Long, Array[Float]] = {
    val lines = new String(Files.readAllBytes(file), UTF_8).stripPrefix("\ufeff").split("\r\n?|\n").iterator
    lines.zipWithIndex
      .filter(_._1.trim.nonEmpty)
      .map { case (line, number) =>
        val cells = line.trim.split("\\s+")
        try cells(0).toLong -> Array.tabulate(labelShape.head)(i => cells(i + 1).toFloat)
        catch {
          case _: NumberFormatException | _: IndexOutOfBoundsException =>
            throw new MXNetError(
              s"line ${number + 1} of $file is not an id, ${labelShape.head} labels and a name"
            )
        }
      }
      .toMap
  }
}
