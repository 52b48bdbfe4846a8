package org.apache.mxnet.cli

import java.awt.image.{BufferedImage, DataBufferByte}
import java.io.{ByteArrayOutputStream, IOException}
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.{Files, Path}
import java.util.Base64
import javax.imageio.ImageIO
import javax.imageio.stream.MemoryCacheImageOutputStream

import org.apache.mxnet.{Image, MXNetError}
import org.apache.mxnet.infer.withTemporaries
import org.apache.mxnet.internal.closing
import org.apache.mxnet.internal.files.Draft
import org.apache.mxnet.internal.jni.{Native, TransferNatives}
import picocli.CommandLine.{Option => Flag}

/**
 * How an answer compares with the truth.
 *
 * @param expected labels, with their boxes in fractions of the photo
 * @param loss the higher, the worse
 */
private[cli] final case class Verdict(shown: Answer, expected: Seq[(String, Option[Area])], loss: Double)

/** One page with all photos and their answers, which is written as they come and gets its name at the end. */
private[cli] final class HtmlReport(target: Path, draft: Draft) {
  import HtmlReport._

  private var separator = ""
  print(Head + "{\"photos\":[")

  def add(photo: FoundPhoto, answer: Answer): Unit = entry(photo, answer, Seq("expected" -> Nil))

  def add(photo: FoundPhoto, verdict: Verdict): Unit = {
    val marks = verdict.expected.map { mark =>
      val edges = mark._2.map(area => Seq(area.left, area.top, area.right, area.bottom).map(Area.rounded))
      Json(("label" -> mark._1) :: edges.map("box" -> _).toList: _*)
    }
    entry(photo, verdict.shown, Seq("expected" -> marks, "loss" -> verdict.loss))
  }

  /** @param leastScore where the page's filter starts */
  def finish(summary: Seq[String], leastScore: Double): Unit = {
    print("\n]," + Json.inPage(Json("summary" -> summary, "leastScore" -> leastScore)).drop(1) + Tail)
    draft.commit(target, replace = true)
  }

  private def entry(photo: FoundPhoto, answer: Answer, more: Seq[(String, Any)]): Unit = {
    val marks = answer match {
      case Answer.Objects(_, _, found) =>
        found.map { one =>
          val edges = Answer.corners(one.box).map(edge => Area.rounded(edge.toDouble))
          Json("label" -> one.label, "score" -> one.score, "box" -> edges)
        }
      case Answer.Classes(found) => found.map(one => Json("label" -> one.label, "score" -> one.score))
      case _ => Nil
    }
    val picture = answer.failure.map("error" -> _).orElse(photo.file.map(file => thumbnail(file.path)))
    val fields = Seq[(String, Any)]("name" -> photo.name, "found" -> marks) ++ picture.toList ++ more
    print(s"$separator\n${Json.inPage(Json(fields: _*))}")
    separator = ","
  }

  private def print(text: String): Unit = draft.write(_.write(text.getBytes(UTF_8)))
}

private[cli] object HtmlReport {
  private val LongEdge = 224

  /** The photo has passed the user's limit already. */
  private val MaxPixels = 1L << 40

  private val Template =
    closing(getClass.getResourceAsStream("report.html"))(in => new String(in.readAllBytes(), UTF_8))
  private val Head = Template.take(Template.indexOf("@DATA@"))
  private val Tail = Template.drop(Head.length).stripPrefix("@DATA@")

  def isOne(file: Path): Boolean =
    new String(closing(Files.newInputStream(file))(_.readNBytes(64)), UTF_8)
      .contains("<!-- A report of remx -->")

  /** The field for a small JPEG of the photo, or for why there is none. */
  private def thumbnail(file: Path): (String, String) =
    try {
      if (!Files.isRegularFile(file)) throw new IOException("it cannot be read again")
      val bytes = new ByteArrayOutputStream
      closing(new MemoryCacheImageOutputStream(bytes))(
        ImageIO.write(shrunk(Files.readAllBytes(file)), "jpeg", _)
      )
      "thumbnail" -> Base64.getEncoder.encodeToString(bytes.toByteArray)
    } catch {
      case failure @ (_: IOException | _: MXNetError) => "error" -> s"no thumbnail: ${failure.getMessage}"
    }

  private def shrunk(encoded: Array[Byte]): BufferedImage = withTemporaries {
    val pixels = Image.decodeUprightArray(encoded, MaxPixels)
    val scale = math.min(1.0, LongEdge.toDouble / math.max(pixels.shape(0), pixels.shape(1)))
    def side(axis: Int) = math.max(1, math.round(pixels.shape(axis) * scale).toInt)
    val small = if (scale < 1) Image.imResize(pixels, side(1), side(0), interp = Some(3)) else pixels
    val image = new BufferedImage(side(1), side(0), BufferedImage.TYPE_3BYTE_BGR)
    val levels = image.getRaster.getDataBuffer.asInstanceOf[DataBufferByte].getData
    Native.call(TransferNatives.readBytes(small.handle, levels))
    image
  }
}

private[cli] final class ReportFlag {
  @Flag(
    names = Array("--report"),
    paramLabel = "FILE.html",
    description = Array("Also write one page that shows the photos with their answers.")
  )
  var file: Path = _

  /** An earlier report is replaced, and any other file only if `overwrite`. */
  def writing[A](inputs: Seq[Path], overwrite: Boolean)(use: Option[HtmlReport] => A): A =
    if (file == null) use(None)
    else {
      OutputFolder.requireNoInput("--report", Seq(file), inputs)
      if (Files.exists(file)) {
        require(Files.isRegularFile(file), s"--report ${FileNames.text(file)} is not a file")
        require(
          overwrite || Files.size(file) == 0 || HtmlReport.isOne(file),
          s"${FileNames.text(file)} exists, and is no report; --overwrite replaces it"
        )
      }
      val target = if (Files.exists(file)) file.toRealPath() else file.toAbsolutePath
      OutputFolder.create(target.getParent)
      Draft.removeAbandoned(target.getParent)
      closing(Draft.in(target.getParent))(draft => use(Some(new HtmlReport(target, draft))))
    }
}
