import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.util.List;
import org.apache.mxnet.infer.Box;
import org.apache.mxnet.infer.Detection;
import org.apache.mxnet.infer.Detector;
import org.apache.mxnet.infer.ModelOptions;

/** remx from a photo's file to its detections. */
final class RemxDetector extends Worker {
  private Path photo;
  private Detector detector;

  public static void main(String[] arguments) throws Exception {
    new RemxDetector().serve(arguments);
  }

  @Override
  void load(List<Tensor> inputs, Path source) {
    photo = source;
  }

  @Override
  void open(String model, int threads) {
    detector = Detector.open(model, new ModelOptions().withThreads(threads).withThreshold(0.25));
  }

  @Override
  void call() {
    detector.detect(photo);
  }

  @Override
  List<Tensor> answer() {
    List<Detection> found = detector.detect(photo).asList();
    ByteBuffer bytes = ByteBuffer.allocate(found.size() * 6 * Float.BYTES);
    Tensor objects = new Tensor("objects", "float32", new long[] {found.size(), 6}, bytes);
    FloatBuffer rows = objects.bytes.asFloatBuffer();
    for (Detection object : found) {
      Box box = object.box();
      rows.put(object.classId()).put(object.score());
      rows.put(box.xmin()).put(box.ymin()).put(box.xmax()).put(box.ymax());
    }
    return List.of(objects);
  }
}
