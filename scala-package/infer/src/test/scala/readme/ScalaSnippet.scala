package readme

import java.nio.file.Path
import org.apache.mxnet.infer.Detector

/** Compiled, so that the README's copy is known to compile. */
object ScalaSnippet {
  def run(): Unit = {
    val detector = Detector.detr()
    try {
      for (found <- detector.detect(Path.of("examples/photos/coffee.png")))
        println(s"${found.label} ${found.score} ${found.box}")
    } finally detector.close()
  }
}
