package readme

import java.nio.file.Path
import org.apache.mxnet.infer.PhotoClassifier

/** Compiled, so that the README's copy is known to compile. */
object ScalaSnippet {
  def run(): Unit = {
    val classifier = PhotoClassifier.open("hf://google/vit-base-patch16-224")
    try {
      for (found <- classifier.classify(Path.of("examples/photos/coffee.png")))
        println(s"${found.label} ${found.score}")
    } finally classifier.close()
  }
}
