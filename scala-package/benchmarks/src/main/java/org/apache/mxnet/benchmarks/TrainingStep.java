package org.apache.mxnet.benchmarks;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import org.apache.mxnet.Context;
import org.apache.mxnet.Executor;
import org.apache.mxnet.NDArray;
import org.apache.mxnet.Symbol;
import org.apache.mxnet.optimizer.SGD;
import scala.collection.immutable.Map;

/**
 * {@code TrainingStep FOLDER SECONDS} times a hand-written training step on the files that benches/peers/training.py
 * wrote, and prints a line of JSON. It is no JMH benchmark, since it also reports the process's memory.
 */
public final class TrainingStep {
  private final List<Runnable> copies = new ArrayList<>();
  private final List<Runnable> updates = new ArrayList<>();
  private final Executor executor;

  private TrainingStep(Path folder) {
    Map<String, NDArray> arguments = load(folder, "arguments");
    Map<String, NDArray> gradients = load(folder, "gradients");
    try (Symbol symbol = Symbol.load(folder.resolve("symbol.json").toString())) {
      Map<String, NDArray> states = load(folder, "states");
      executor = symbol.bind(Context.cpu(0), arguments, gradients, "write", states, null, null);
    }
    SGD optimizer = new SGD(0.01f, 0.9f, 0f, 0f, null);
    optimizer.setRescaleGrad(1f / arguments.apply("softmax_label").size());
    for (scala.collection.Iterator<String> names = arguments.keysIterator(); names.hasNext(); ) {
      String name = names.next();
      NDArray argument = arguments.apply(name);
      if (gradients.contains(name)) {
        int index = updates.size();
        NDArray gradient = gradients.apply(name);
        Object momentum = optimizer.createState(index, argument);
        updates.add(() -> optimizer.update(index, argument, gradient, momentum));
      } else {
        NDArray batch = argument.copy();
        copies.add(() -> argument.set(batch));
      }
    }
  }

  private static Map<String, NDArray> load(Path folder, String name) {
    return NDArray.load2Map(folder.resolve(name + ".params").toString());
  }

  private void step() {
    copies.forEach(Runnable::run);
    executor.forward(true, scala.collection.immutable.List$.MODULE$.empty());
    executor.backward();
    updates.forEach(Runnable::run);
  }

  private double medianMilliseconds(double seconds) {
    List<Long> times = new ArrayList<>();
    for (long total = 0; times.size() < 3 || total < seconds * 1e9; total += times.get(times.size() - 1)) {
      long start = System.nanoTime();
      step();
      times.add(System.nanoTime() - start);
    }
    Collections.sort(times);
    return times.get(times.size() / 2) / 1e6;
  }

  private static double megabytes(String field) throws IOException {
    List<String> lines = Files.readAllLines(Path.of("/proc/self/status"));
    String line = lines.stream().filter(candidate -> candidate.startsWith(field)).findFirst().orElseThrow();
    return Long.parseLong(line.split("\\s+")[1]) / 1024.0;
  }

  public static void main(String[] arguments) throws IOException {
    double seconds = Double.parseDouble(arguments[1]);
    // Loading the engine is not the step's memory.
    NDArray.waitall();
    double idle = megabytes("VmRSS");
    TrainingStep training = new TrainingStep(Path.of(arguments[0]));
    training.medianMilliseconds(seconds / 2);
    double median = training.medianMilliseconds(seconds);
    double peak = megabytes("VmHWM");
    String report = "{\"median_ms\": %f, \"peak_mb\": %f, \"added_mb\": %f}%n";
    System.out.printf(Locale.ROOT, report, median, peak, peak - idle);
  }
}
