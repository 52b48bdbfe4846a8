import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.mxnet.Context;
import org.apache.mxnet.DType;
import org.apache.mxnet.NDArray;
import org.apache.mxnet.Shape;
import org.apache.mxnet.infer.ModelOptions;
import org.apache.mxnet.infer.Predictor;

/** remx on tensors. The first argument is the precision. */
final class RemxPredictor extends Worker {
  private final Map<String, NDArray> arrays = new HashMap<>();
  private final String precision;
  private Predictor predictor;

  private RemxPredictor(String precision) {
    this.precision = precision;
  }

  public static void main(String[] arguments) throws Exception {
    new RemxPredictor(arguments[0]).serve(arguments);
  }

  @Override
  void load(List<Tensor> inputs, Path source) {
    for (Tensor input : inputs) {
      Shape shape = Shape.create(Arrays.stream(input.shape).mapToInt(Math::toIntExact).toArray());
      NDArray array = NDArray.empty(shape, Context.cpu(0), DType.withName(input.dtype));
      arrays.put(input.name, array.set(input.bytes));
    }
  }

  @Override
  void open(String model, int threads) {
    predictor = Predictor.open(model, new ModelOptions().withThreads(threads).withPrecision(precision));
  }

  @Override
  void call() {
    predictor.run(arrays).values().forEach(NDArray::close);
  }

  @Override
  List<Tensor> answer() {
    List<Tensor> outputs = new ArrayList<>();
    for (Map.Entry<String, NDArray> output : predictor.run(arrays).entrySet()) {
      try (NDArray array = output.getValue()) {
        long[] shape = Arrays.stream(array.shape().toArray()).asLongStream().toArray();
        outputs.add(new Tensor(output.getKey(), array.dtype().toString(), shape, array.toByteBuffer()));
      }
    }
    return outputs;
  }
}
