import java.nio.file.Path

import scala.util.Using

import org.apache.mxnet.infer.Detector

/** Prints the objects in a photo. The first run downloads the model. */
object Detect {
  def main(args: Array[String]): Unit = Using.resource(Detector.detr()) { detector =>
    for (found <- detector.detect(Path.of(args(0))))
      println(f"${found.label} ${found.score}%.2f ${found.box}")
  }
}
