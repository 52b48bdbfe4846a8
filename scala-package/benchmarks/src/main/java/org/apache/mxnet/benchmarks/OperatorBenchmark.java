package org.apache.mxnet.benchmarks;

import java.util.List;
import org.apache.mxnet.NDArray;
import org.apache.mxnet.ResourceScope;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Setup;
import scala.collection.mutable.ArrayBuffer;
import scala.collection.mutable.HashMap;

/** One eager call on random values, with its result made and freed. */
public class OperatorBenchmark extends AverageTime {
  /** An operator, the shapes of its inputs, and its attributes. */
  @Param("sum:2048x2048:axis=0")
  public String call;

  private String operator;
  private final ArrayBuffer<NDArray> inputs = new ArrayBuffer<>();
  private final HashMap<String, String> attributes = new HashMap<>();

  @Setup
  public void parseCall() {
    List<String> parts = List.of(call.split(":"));
    operator = parts.get(0);
    for (String part : parts.subList(1, parts.size())) {
      String[] keyAndValue = part.split("=");
      if (keyAndValue.length == 2) attributes.put(keyAndValue[0], keyAndValue[1]);
      else inputs.$plus$eq(random(part));
    }
  }

  private static NDArray random(String extents) {
    HashMap<String, String> shape = new HashMap<>();
    shape.put("shape", "(" + extents.replace('x', ',') + ")");
    return NDArray.invoke("_random_uniform", new ArrayBuffer<>(), shape).head();
  }

  @Benchmark
  public int invoke() {
    return ResourceScope.using(() -> NDArray.invoke(operator, inputs, attributes).size());
  }
}
