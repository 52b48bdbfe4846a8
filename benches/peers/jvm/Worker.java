import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Path;
import java.util.List;
import java.util.StringJoiner;

/** Runs one engine on the JVM, with the arguments and the dialogue of worker.py. */
abstract class Worker {
  /** Loads the engine and hands it the inputs, which is not timed. */
  abstract void load(List<Tensor> inputs, Path source) throws Exception;

  abstract void open(String model, int threads) throws Exception;

  /** Runs the model, and frees its outputs. */
  abstract void call() throws Exception;

  /** Runs the model, and gives its outputs. */
  abstract List<Tensor> answer() throws Exception;

  final void serve(String[] arguments) throws Exception {
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
    Path source = Path.of(arguments[2]);
    List<Tensor> inputs = source.toFile().isDirectory() ? Tensor.load(source) : List.of();
    System.out.println();
    requests.readLine();
    load(inputs, source);
    long start = System.nanoTime();
    open(arguments[1], Integer.parseInt(arguments[4]));
    double opening = millisSince(start);
    List<Tensor> outputs = answer();
    double answering = millisSince(start) - opening;
    Tensor.save(Path.of(arguments[3]), outputs);
    System.out.println(opening + " " + answering);
    for (String seconds = requests.readLine(); seconds != null; seconds = requests.readLine()) {
      StringJoiner times = new StringJoiner(" ");
      long round = System.nanoTime();
      do {
        long before = System.nanoTime();
        call();
        times.add(Double.toString(millisSince(before)));
      } while (millisSince(round) < Double.parseDouble(seconds) * 1000);
      System.out.println(times);
    }
  }

  private static double millisSince(long nanos) {
    return (System.nanoTime() - nanos) / 1e6;
  }
}
