package example;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;

import org.apache.mxnet.Context;
import org.apache.mxnet.DType;
import org.apache.mxnet.DataBatch;
import org.apache.mxnet.DataDesc;
import org.apache.mxnet.Layout;
import org.apache.mxnet.Model;
import org.apache.mxnet.NDArray;
import org.apache.mxnet.Networks;
import org.apache.mxnet.ResourceScope;
import org.apache.mxnet.Shape;
import org.apache.mxnet.Symbol;
import org.apache.mxnet.io.NDArrayIter;
import org.apache.mxnet.module.Module;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;
import scala.Option;

/** The Scala classes as Java programs call them: static forwarders, varargs and builders. */
public class ScalaApiTest {
  @Rule public final TemporaryFolder folder = new TemporaryFolder();

  @Test
  public void predictsFromACheckpoint() {
    String prefix = folder.getRoot() + "/net";
    try (ResourceScope scope = new ResourceScope()) {
      Model.saveCheckpoint(prefix, 1, Networks.linear(), Networks.linearParams(), null);
      var checkpoint = Model.loadCheckpoint(prefix, 1);
      Module.Builder builder = new Module.Builder(checkpoint._1()).setContext(Context.cpu(0)).setDataNames("data");
      try (Module module = builder.setLabelNames().build()) {
        module.bind(false, false, false, new DataDesc("data", Shape.create(1, 2), DType.Float32(), Layout.NT()));
        module.setParams(checkpoint._2(), checkpoint._3(), false, true, false);

        NDArray input = NDArray.array(new float[] {1, 1}, Shape.create(1, 2), Context.cpu(0));
        DataBatch batch = new DataBatch.Builder().setData(input).setIndex(0L).setPad(0).build();
        assertArrayEquals(new float[] {13, 27}, module.predict(batch).head().toArray(), 0);

        NDArrayIter batches = new NDArrayIter.Builder().addData("data", input).setBatchSize(4).build();
        assertArrayEquals(new float[] {13, 27}, module.predict(batches, -1, true).head().toArray(), 0);
      }
    }
  }

  @Test
  public void callsTypedFunctions() {
    try (ResourceScope scope = new ResourceScope()) {
      NDArray x = NDArray.array(new float[] {-1, 2}, Shape.create(2), null);
      assertArrayEquals(new float[] {0, 2}, NDArray.api().relu(x, Option.empty()).get().toArray(), 0);
      Symbol net = Symbol.api().relu(Option.apply(Networks.linear()), "top", null);
      assertEquals("top_output", Symbol.loadJson(net.toJson()).listOutputs().head());
    }
  }
}
