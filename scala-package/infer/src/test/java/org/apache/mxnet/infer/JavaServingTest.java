package org.apache.mxnet.infer;

import static java.util.stream.Collectors.toList;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.awt.Dimension;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Stream;
import org.apache.mxnet.NativeMemory;
import org.apache.mxnet.UnreadableImageException;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;

/** Serves as a Java program does, with no Scala type in sight. */
public class JavaServingTest {
  @Rule public final TemporaryFolder temporary = new TemporaryFolder();

  private final CallOptions usual = new CallOptions();
  private final Photo blobs = Photo.image(TestModels.twoBlobs());

  private Path folder() {
    return temporary.getRoot().toPath();
  }

  private Detector blobDetector() {
    ModelOptions options = new ModelOptions().withSize(32, 16).withThreshold(0.7).withTopK(1);
    return Detector.open(TestModels.plainBlobDetector(folder()), options);
  }

  private static List<String> labels(Detections found) {
    return found.asList().stream().map(Detection::label).collect(toList());
  }

  private static ByteBuffer direct(int bytes) {
    return ByteBuffer.allocateDirect(bytes).order(ByteOrder.LITTLE_ENDIAN);
  }

  private static void assertRefused(String words, Runnable call) {
    String message = assertThrows(IllegalArgumentException.class, call::run).getMessage();
    assertTrue(message, message.contains(words));
  }

  @Test
  public void eachCallChoosesItsAnswers() {
    try (Detector detector = blobDetector()) {
      detector.warmUp();
      assertEquals(List.of("red", "green", "blue"), detector.labels());
      assertEquals(Optional.of(new Dimension(32, 16)), detector.inputSize());
      CallOptions lenient = usual.withThreshold(0.1).withTimeout(Duration.ofMinutes(1));
      assertEquals(List.of("blue"), labels(detector.detect(blobs, usual.withTopK(5))));
      assertEquals(List.of("blue", "red"), labels(detector.detect(blobs, lenient.withTopK(5))));
      for (CallOptions red :
          List.of(
              lenient.withClasses("red"),
              lenient.withClasses(Set.of("red", "green")),
              lenient.withClassIds(0),
              lenient.withClassIds(List.of(0)).withClasses("green"))) {
        assertEquals(List.of("red"), labels(detector.detectAsync(blobs, red).join()));
      }
      assertRefused(
          "no class 'Blue': its labels include 'blue'",
          () -> detector.detect(blobs, usual.withClasses("Blue")));
      assertRefused("ids are 0 to 2", () -> detector.detectAsync(blobs, usual.withClassIds(3)));
      assertRefused("names no class", () -> usual.withClasses(List.of()));
      assertEquals(6, detector.metrics().getCalls());
    }
  }

  @Test
  public void listsIteratorsAndStreamsGiveAResultForEachPhoto() {
    List<Photo> photos = List.of(blobs, Photo.file(folder().resolve("missing.jpg")), blobs);
    try (Detector detector = blobDetector()) {
      List<PhotoResult<Detections>> consumed = new ArrayList<>();
      detector.detectEach(photos.iterator(), usual, consumed::add);
      List<PhotoResult<Detections>> streamed = detector.detectStream(photos.stream(), usual).collect(toList());
      for (List<PhotoResult<Detections>> results : List.of(consumed, streamed, detector.detectList(photos, usual))) {
        assertEquals(photos, results.stream().map(PhotoResult::photo).collect(toList()));
        assertEquals(List.of("blue"), labels(results.get(2).get()));
        assertEquals(Optional.empty(), results.get(1).answer());
        assertTrue(results.get(1).failure().orElseThrow().getMessage().contains("missing.jpg"));
        assertThrows(UnreadableImageException.class, results.get(1)::get);
      }
      long objects = NativeMemory.liveObjects();
      assertTrue(detector.detectStream(Stream.generate(() -> blobs), usual).findFirst().isPresent());
      assertTrue(NativeMemory.liveObjects() <= objects);
    }
  }

  @Test
  public void photosAndVectorsPassThroughDirectBuffers() {
    byte[] png = TestModels.encode(TestModels.twoBlobs(), "png");
    ByteBuffer file = direct(png.length + 9).position(9).put(png).position(9);
    try (Detector detector = blobDetector()) {
      assertEquals(detector.detect(png).asList(), detector.detect(Photo.buffer(file)).asList());
      assertEquals(9, file.position());
    }
    ModelOptions options = ServingModels.Options().withOutput("flat");
    Photo pixel = Photo.bgrBuffer(direct(3).put(new byte[] {1, 2, 3}).flip(), 1, 1, 3);
    try (PhotoEmbedder embedder = PhotoEmbedder.open(ServingModels.endless(folder()), options)) {
      FloatBuffer vector = embedder.embedInto(pixel, usual, direct(4 * 48).asFloatBuffer());
      assertArrayEquals(new float[] {3, 2, 1}, new float[] {vector.get(0), vector.get(16), vector.get(32)}, 0);
      assertRefused("48 values", () -> embedder.embedInto(pixel, usual, vector));
      assertRefused("cannot apply to an embedder", () -> embedder.embed(pixel, usual.withTopK(1)));
    }
  }

  @Test
  public void tensorsPassThroughDirectBuffers() {
    Map<String, TensorBuffer> inputs =
        Map.of(
            "x", TensorBuffer.of(direct(8).putFloat(1).putFloat(2).flip(), "float32", 1, 2),
            "y", TensorBuffer.of(direct(8).putLong(3).flip(), "int64"));
    try (Predictor predictor = Predictor.open(ServingModels.arithmetic(folder()))) {
      predictor.warmUp();
      ByteBuffer sum = direct(64).position(4);
      assertRefused("takes 8 bytes", () -> predictor.runInto(inputs, Map.of("sum", sum, "product", direct(7)), usual));
      assertEquals(0, sum.getFloat(4), 0);
      Map<String, TensorBuffer> outputs = predictor.runInto(inputs, Map.of("sum", sum, "product", direct(8)), usual);
      assertEquals(FloatBuffer.wrap(new float[] {3, 6}), outputs.get("product").data().asFloatBuffer());
      assertEquals(22, sum.getFloat(8), 0);
      assertArrayEquals(new int[] {1, 2}, outputs.get("sum").shape());
      assertEquals("float32", outputs.get("sum").dtype());
      assertRefused("no output mean", () -> predictor.runInto(inputs, Map.of("mean", sum), usual));
      assertRefused("big-endian", () -> TensorBuffer.of(ByteBuffer.allocateDirect(4), "float32", 1));
    }
  }

  /** Each name can be called without Scala's types. The compiler's own have a `$`. */
  @Test
  public void scalaTypesAppearOnlyBesideAJavaForm() {
    Set<String> scalaOnly = new TreeSet<>();
    for (Class<?> type :
        List.of(
            Detector.class, PhotoClassifier.class, PhotoEmbedder.class, CallOptions.class, PhotoResult.class,
            TensorBuffer.class, ModelMXBean.class, ModelOptions.class, Photo.class, Predictor.class)) {
      for (Method method : type.getMethods()) {
        boolean hasJavaForm =
            Arrays.stream(type.getMethods())
                .filter(other -> other.getName().equals(method.getName()))
                .anyMatch(other -> !other.toGenericString().contains("scala."));
        if (!hasJavaForm && !method.getName().contains("$")) scalaOnly.add(method.getName());
      }
    }
    Set<String> withOtherNames = Set.of("detectAll", "classifyAll", "embedAll", "inputs", "outputs");
    Set<String> ofMxnet =
        Set.of("predict", "predictWithNDArray", "outputShapes", "inputDescriptors", "epoch");
    Set<String> packagePrivate = Set.of("classNames", "withContent", "predictToHost", "Precisions");
    Stream.of(withOtherNames, ofMxnet, packagePrivate).forEach(scalaOnly::removeAll);
    assertEquals(Set.of(), scalaOnly);
  }
}
