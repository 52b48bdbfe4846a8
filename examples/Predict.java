import java.util.Arrays;
import java.util.List;
import org.apache.mxnet.ResourceScope;
import org.apache.mxnet.infer.javaapi.Predictor;
import org.apache.mxnet.javaapi.Context;
import org.apache.mxnet.javaapi.DType;
import org.apache.mxnet.javaapi.DataDesc;
import org.apache.mxnet.javaapi.Layout;
import org.apache.mxnet.javaapi.NDArray;
import org.apache.mxnet.javaapi.Shape;
import org.apache.mxnet.javaapi.sumParam;

/** Feeds one row of numbers to the checkpoint PREFIX, and prints its first output and that output's sum. */
public class Predict {
  public static void main(String[] args) {
    if (args.length < 2) {
      System.err.println("usage: Predict PREFIX NUMBER...");
      System.exit(2);
    }
    float[] row = new float[args.length - 1];
    for (int i = 0; i < row.length; i++) row[i] = Float.parseFloat(args[i + 1]);
    Shape shape = new Shape(new int[] {1, row.length});
    DataDesc input = new DataDesc("data", shape, DType.Float32(), Layout.NT());

    // The scope frees every array that the block makes.
    try (Predictor predictor = new Predictor(args[0], List.of(input), List.of(Context.cpu()), 0);
        ResourceScope scope = new ResourceScope()) {
      NDArray output = predictor.predictWithNDArray(List.of(new NDArray(row, shape, Context.cpu()))).get(0);
      float sum = NDArray.sum(new sumParam(output))[0].toScalar();
      System.out.println(Arrays.toString(output.toArray()) + " sums to " + sum);
    }
  }
}
