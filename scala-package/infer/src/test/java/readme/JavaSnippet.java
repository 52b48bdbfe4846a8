package readme;

import java.nio.file.Path;
import org.apache.mxnet.infer.*;

/** Compiled, so that the README's copy is known to compile. */
final class JavaSnippet {
  static void run() {
    try (Detector detector = Detector.open("detector.onnx", new ModelOptions().withThreshold(0.3))) {
      for (Detection found : detector.detect(Path.of("street.jpg")).asList()) {
        System.out.println(found.label() + " " + found.score() + " " + found.box());
      }
    }
  }
}
