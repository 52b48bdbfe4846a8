import java.nio.file.Path;
import org.apache.mxnet.infer.Detection;
import org.apache.mxnet.infer.Detector;

/** Prints the objects in a photo. The first run downloads the model. */
public class Detect {
  public static void main(String[] args) {
    try (Detector detector = Detector.detr()) {
      for (Detection found : detector.detect(Path.of(args[0])).asList()) {
        System.out.printf("%s %.2f %s%n", found.label(), found.score(), found.box());
      }
    }
  }
}
