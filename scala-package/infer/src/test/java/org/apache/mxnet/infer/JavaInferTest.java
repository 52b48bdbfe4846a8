package org.apache.mxnet.infer;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.awt.image.BufferedImage;
import java.beans.Introspector;
import java.beans.PropertyDescriptor;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.mxnet.ResourceScope;
import org.apache.mxnet.UnreadableImageException;
import org.apache.mxnet.infer.javaapi.ObjectDetector;
import org.apache.mxnet.infer.javaapi.ObjectDetectorOutput;
import org.apache.mxnet.infer.javaapi.Predictor;
import org.apache.mxnet.javaapi.Context;
import org.apache.mxnet.javaapi.DType;
import org.apache.mxnet.javaapi.DataDesc;
import org.apache.mxnet.javaapi.NDArray;
import org.apache.mxnet.javaapi.Shape;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;
import scala.util.Try;

/** Calls both ways in as a Java program does. */
public class JavaInferTest {
  @Rule public final TemporaryFolder temporary = new TemporaryFolder();

  private final List<Context> cpu = List.of(Context.cpu());

  private static List<DataDesc> input(String layout, int... extents) {
    return List.of(new DataDesc("data", new Shape(extents), DType.Float32(), layout));
  }

  private Path folder() {
    return temporary.getRoot().toPath();
  }

  @Test
  public void predictorTakesArraysListsAndNDArrays() {
    try (Predictor predictor = new Predictor(TestModels.plainLinear(folder()), input("NC", 1, 2), cpu, 0)) {
      assertArrayEquals(new float[] {1, 2, 13}, predictor.predict(new float[][] {{1, 2}})[0], 0);
      assertArrayEquals(new double[] {1, 2, 13}, predictor.predict(new double[][] {{1, 2}})[0], 0);
      assertEquals(List.of(List.of(1f, 2f, 13f)), predictor.predict(List.of(List.of(1f, 2f))));

      NDArray output;
      try (ResourceScope scope = new ResourceScope()) {
        NDArray batch = new NDArray(new float[] {1, 2, 3, 4}, new Shape(new int[] {2, 2}), Context.cpu());
        output = predictor.predictWithNDArray(List.of(batch)).get(0);
        assertArrayEquals(new float[] {1, 2, 13, 3, 4, 17}, output.toArray(), 0);
      }
      assertThrows(IllegalStateException.class, output::toArray);
    }
  }

  @Test
  public void objectDetectorNamesEachCorner() throws IOException {
    String prefix = TestModels.plainBlobDetector(folder());
    Path file = Files.write(folder().resolve("blobs.png"), TestModels.encode(TestModels.twoBlobs(), "png"));
    List<BufferedImage> images = ObjectDetector.loadInputBatch(List.of(file.toString()));
    try (ObjectDetector detector = new ObjectDetector(prefix, input("NCHW", 1, 3, 16, 32), cpu, 0);
        ResourceScope scope = new ResourceScope()) {
      BufferedImage small = ObjectDetector.reshapeImage(images.get(0), 32, 16);
      NDArray pixels = ObjectDetector.bufferedImageToPixels(small, new Shape(new int[] {1, 3, 16, 32}));
      for (List<List<ObjectDetectorOutput>> found :
          List.of(
              detector.imageObjectDetect(images.get(0), 3),
              detector.imageBatchObjectDetect(images, 3),
              detector.objectDetectWithNDArray(List.of(pixels), 3))) {
        ObjectDetectorOutput red = found.get(0).get(1);
        assertEquals("red", red.getClassName());
        float[] values = {red.getProbability(), red.getXMin(), red.getYMin(), red.getXMax(), red.getYMax()};
        assertArrayEquals(new float[] {0.6f, 0.125f, 0.25f, 0.375f, 0.75f}, values, 0);
      }
    }
  }

  /** What Jackson and other libraries for beans see of a value. */
  private static Map<String, Object> propertiesOf(Object bean) throws Exception {
    Map<String, Object> values = new HashMap<>();
    for (PropertyDescriptor each : Introspector.getBeanInfo(bean.getClass(), Object.class).getPropertyDescriptors()) {
      values.put(each.getName(), each.getReadMethod().invoke(bean));
    }
    return values;
  }

  @Test
  public void detectorGivesTypedResults() throws Exception {
    ModelOptions options = new ModelOptions().withSize(32, 16).withLabels(List.of("r", "g", "b"));
    ModelSource source = ModelSource.prefix(TestModels.plainBlobDetector(folder()));
    try (Detector detector = Detector.open(source, options)) {
      Path missing = folder().resolve("missing.jpg");
      List<Try<Detections>> results =
          detector.detectAll(List.of(Photo.image(TestModels.twoBlobs()), Photo.file(missing)));
      Detections found = results.get(0).get();
      Detection best = found.asList().get(0);
      assertEquals("b", best.label());
      assertEquals(Map.of("label", "b", "classId", 2, "score", 0.75f, "box", best.box()), propertiesOf(best));
      assertEquals(Map.of("xmin", 0.5f, "ymin", 0f, "xmax", 1f, "ymax", 0.5f), propertiesOf(best.box()));
      assertEquals(found.asList(), propertiesOf(found).get("detections"));
      assertEquals(
          Map.of("label", "cat", "classId", 3, "score", 0.5f), propertiesOf(new Classification("cat", 3, 0.5f)));
      assertEquals(80, best.box().toPixels(found.width(), found.height()).x);
      assertTrue(results.get(1).isFailure());
      assertThrows(UnreadableImageException.class, () -> detector.detect(missing));
    }
  }
}
