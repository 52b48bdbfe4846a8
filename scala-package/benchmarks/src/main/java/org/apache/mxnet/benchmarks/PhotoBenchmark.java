package org.apache.mxnet.benchmarks;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.mxnet.ResourceScope;
import org.apache.mxnet.javaapi.Image;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Setup;

/** Decodes a photo in full, and resizes it to a detector's input. */
public class PhotoBenchmark extends AverageTime {
  @Param("../../examples/photos/coffee.png")
  public String file;

  private byte[] encoded;

  @Setup
  public void read() throws IOException {
    encoded = Files.readAllBytes(Path.of(file));
  }

  @Benchmark
  public int decodeAndResize() {
    return ResourceScope.using(() -> Image.imResize(Image.imDecode(encoded), 512, 512).size());
  }
}
