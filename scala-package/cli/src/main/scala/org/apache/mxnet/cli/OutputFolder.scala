package org.apache.mxnet.cli

import java.awt.image.BufferedImage
import java.io.{BufferedOutputStream, IOException}
import java.nio.file.{Files, Path}
import java.util.Locale
import javax.imageio.ImageIO
import javax.imageio.stream.MemoryCacheImageOutputStream

import scala.collection.mutable
import scala.util.Try

import org.apache.mxnet.infer.closing
import org.apache.mxnet.infer.loading.FileFailure

/** Saves drawn photos under their own names, but never over one of the `inputs` or over each other. */
private[cli] final class OutputFolder(folder: Path, inputs: Seq[Path]) {
  private val taken = {
    val realFolder = folder.toRealPath()
    val realInputs = inputs.flatMap(file => Try(file.toRealPath()).toOption)
    mutable.Set(realInputs.filter(_.getParent == realFolder).map(file => key(file.getFileName.toString)): _*)
  }

  /** JPEG files stay JPEG, and all others become PNG. Returns the new file. */
  def save(image: BufferedImage, original: Path): Path = {
    val name = original.getFileName.toString
    val extension = PhotoFinder.extensionOf(original)
    val isJpeg = Set("jpg", "jpeg")(extension)
    val (stem, suffix) =
      if (isJpeg || extension == "png") name.splitAt(name.lastIndexOf('.')) else (name, ".png")
    val names = Iterator(stem + suffix) ++ Iterator.from(2).map(number => s"$stem-$number$suffix")
    val file = folder.resolve(names.filter(candidate => taken.add(key(candidate))).next())
    closing(new BufferedOutputStream(Files.newOutputStream(file))) { out =>
      closing(new MemoryCacheImageOutputStream(out))(ImageIO.write(image, if (isJpeg) "jpeg" else "png", _))
    }
    file
  }

  /** Many file systems ignore case. */
  private def key(name: String) = name.toLowerCase(Locale.ROOT)
}

private[cli] object OutputFolder {
  def create(folder: Path): Unit =
    try Files.createDirectories(folder)
    catch {
      case failure: IOException =>
        throw new IllegalArgumentException(
          s"cannot make the folder $folder: ${FileFailure.describe(failure)}"
        )
    }
}
