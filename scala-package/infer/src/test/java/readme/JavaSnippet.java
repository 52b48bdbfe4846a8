package readme;

import java.nio.file.Path;
import org.apache.mxnet.infer.*;

/** Compiled, so that the README's copy is known to compile. */
final class JavaSnippet {
  static void run() {
    ModelOptions options = new ModelOptions().withSize(512, 512).withThreshold(0.3);
    try (Detector detector = Detector.open("models/ssd", options)) {
      for (Detection found : detector.detect(Path.of("street.jpg")).asList()) {
        System.out.println(found.label() + " " + found.score() + " " + found.box());
      }
    }
  }
}
