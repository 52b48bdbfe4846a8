package org.apache.mxnet.cli

import java.awt.image.BufferedImage
import java.io.IOException
import java.nio.file.{Files, LinkOption, Path}
import java.nio.file.LinkOption.NOFOLLOW_LINKS
import java.nio.file.attribute.BasicFileAttributes
import java.util.Locale
import javax.imageio.ImageIO
import javax.imageio.stream.MemoryCacheImageOutputStream

import scala.collection.mutable
import scala.util.Try

import org.apache.mxnet.infer.loading.FileFailure
import org.apache.mxnet.internal.closing
import org.apache.mxnet.internal.files.Draft

/**
 * Saves drawn photos in the tree that they came from. JPEG files stay JPEG, and all others become PNG. A name
 * that belongs to an input or to another photo gets a number; any other file is replaced only if `overwrite`.
 */
private[cli] final class OutputFolder(root: Path, inputs: Seq[PhotoFile], overwrite: Boolean) {
  import OutputFolder._

  private val tidied = mutable.Set.empty[Path]

  private val targets: Map[PhotoFile, Path] = {
    val originals = inputs.flatMap(input => identities(input.path)).toSet
    val taken = mutable.Set.empty[String]
    // Many file systems ignore case.
    def claim(target: Path) =
      !identities(target).exists(originals) && taken.add(FileNames.text(target).toLowerCase(Locale.ROOT))
    // Own names are handed out first, so that a numbered one never takes another photo's.
    val (named, clashing) = inputs.distinct.partition(input => claim(targetOf(input, "")))
    val numbers = mutable.Map.empty[Path, Iterator[Int]]
    val numbered = clashing.map { input =>
      val unused = numbers.getOrElseUpdate(targetOf(input, ""), Iterator.from(2))
      input -> Iterator.continually(targetOf(input, s"-${unused.next()}")).filter(claim).next()
    }
    (named.map(input => input -> targetOf(input, "")) ++ numbered).toMap
  }

  private val saved = mutable.Set.empty[PhotoFile]

  /** Returns the new file. `draw` hands the image to its argument, and is called only if there is a place for it. */
  def save(input: PhotoFile)(draw: (BufferedImage => Unit) => Unit): Path = {
    val target = targets(input)
    if (!saved(input)) {
      val folder = Files.createDirectories(target.toAbsolutePath.getParent)
      if (tidied.add(folder)) Draft.removeAbandoned(folder)
      if (!overwrite && Files.exists(target, NOFOLLOW_LINKS))
        throw new IOException(s"${FileNames.text(target)} exists; --overwrite replaces it")
      closing(Draft.in(folder)) { draft =>
        draw(encode(_, if (isJpeg(input.path)) "jpeg" else "png", draft))
        draft.commit(target, replace = overwrite)
      }
      saved += input
    }
    target
  }

  private def targetOf(input: PhotoFile, number: String): Path = {
    val keepsExtension = isJpeg(input.path) || PhotoFinder.extensionOf(input.path) == "png"
    val name = FileNames.renamed(input.path) { own =>
      if (keepsExtension) own.patch(own.lastIndexOf('.'), number, 0) else s"$own$number.png"
    }
    root.resolve(input.relative).resolveSibling(name)
  }
}

private[cli] object OutputFolder {
  def create(folder: Path): Unit =
    try if (!Files.isDirectory(folder)) Files.createDirectories(folder)
    catch {
      case failure: IOException =>
        throw new IllegalArgumentException(
          s"cannot make the folder ${FileNames.text(folder)}: ${FileFailure.describe(failure)}"
        )
    }

  def requireNoInput(flag: String, targets: Seq[Path], inputs: Seq[Path]): Unit = {
    lazy val originals = inputs.flatMap(identities).toSet
    for (target <- targets)
      require(
        !identities(target).exists(originals(_)),
        s"$flag would replace ${FileNames.text(target)}, which is an input"
      )
  }

  private def isJpeg(file: Path) = Set("jpg", "jpeg")(PhotoFinder.extensionOf(file))

  /** What a name stands for under any other name: itself and, if it is a link, what it leads to. */
  private def identities(file: Path): Seq[AnyRef] =
    Seq(Nil, Seq[LinkOption](NOFOLLOW_LINKS)).flatMap { options =>
      def key = Option(Files.readAttributes(file, classOf[BasicFileAttributes], options: _*).fileKey)
      Try(key.getOrElse(file.toRealPath(options: _*))).toOption
    }

  private def encode(image: BufferedImage, format: String, draft: Draft): Unit = draft.write { out =>
    if (!closing(new MemoryCacheImageOutputStream(out))(ImageIO.write(image, format, _)))
      throw new IOException(s"this JVM cannot write $format files")
  }
}
