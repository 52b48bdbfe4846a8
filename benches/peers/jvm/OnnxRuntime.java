import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OnnxValue;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtLoggingLevel;
import ai.onnxruntime.OrtSession;
import ai.onnxruntime.TensorInfo;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** ONNX Runtime through its Java API. */
final class OnnxRuntime extends Worker {
  private final Map<String, OnnxTensor> tensors = new HashMap<>();
  private OrtEnvironment environment;
  private OrtSession session;

  public static void main(String[] arguments) throws Exception {
    new OnnxRuntime().serve(arguments);
  }

  @Override
  void load(List<Tensor> inputs, Path source) throws OrtException {
    environment = OrtEnvironment.getEnvironment(OrtLoggingLevel.ORT_LOGGING_LEVEL_ERROR);
    environment.setTelemetry(false);
    for (Tensor input : inputs) {
      String name = input.dtype.replace("float32", "float").replace("float64", "double");
      OnnxJavaType type = OnnxJavaType.valueOf(name.toUpperCase(Locale.ROOT));
      tensors.put(input.name, OnnxTensor.createTensor(environment, input.bytes, input.shape, type));
    }
  }

  @Override
  void open(String model, int threads) throws OrtException {
    OrtSession.SessionOptions options = new OrtSession.SessionOptions();
    options.setIntraOpNumThreads(threads);
    options.addConfigEntry("session.x64quantprecision", "1");
    session = environment.createSession(model, options);
  }

  @Override
  void call() throws OrtException {
    session.run(tensors).close();
  }

  @Override
  List<Tensor> answer() throws OrtException {
    List<Tensor> outputs = new ArrayList<>();
    try (OrtSession.Result result = session.run(tensors)) {
      for (Map.Entry<String, OnnxValue> output : result) {
        OnnxTensor tensor = (OnnxTensor) output.getValue();
        TensorInfo info = tensor.getInfo();
        String dtype =
            info.type == OnnxJavaType.FLOAT ? "float32" : info.type.name().toLowerCase(Locale.ROOT);
        outputs.add(new Tensor(output.getKey(), dtype, info.getShape(), tensor.getByteBuffer()));
      }
    }
    return outputs;
  }
}
