package org.apache.mxnet.benchmarks;

import org.apache.mxnet.Context;
import org.apache.mxnet.NDArray;
import org.apache.mxnet.NativeMemory;
import org.apache.mxnet.ResourceScope;
import org.apache.mxnet.Shape;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.TearDown;

/** What it costs to reach the engine: a bare call, a tiny operator, and bulk copies beside an array clone. */
public class BoundaryBenchmark extends AverageTime {
  private final float[] pixels = new float[3 * 512 * 512];
  private final NDArray image = NDArray.array(pixels, Shape.create(3, 512, 512), Context.cpu(0));
  private final NDArray tiny = NDArray.array(new float[] {1, 2, 3, 4}, Shape.create(2, 2), Context.cpu(0));

  @TearDown
  public void dispose() {
    image.dispose();
    tiny.dispose();
  }

  @Benchmark
  public long bareCall() {
    return NativeMemory.liveBytes();
  }

  @Benchmark
  public int tinySumInScope() {
    return ResourceScope.using(() -> tiny.$plus(tiny).size());
  }

  @Benchmark
  public float[] imageClone() {
    return pixels.clone();
  }

  @Benchmark
  public float[] imageToArray() {
    return image.toArray();
  }

  @Benchmark
  public NDArray imageSet() {
    return image.set(pixels);
  }
}
