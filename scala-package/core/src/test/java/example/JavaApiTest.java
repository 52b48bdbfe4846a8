package example;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotEquals;
import static org.junit.Assert.assertSame;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.util.List;
import org.apache.mxnet.MXNetError;
import org.apache.mxnet.ResourceScope;
import org.apache.mxnet.javaapi.Context;
import org.apache.mxnet.javaapi.DType;
import org.apache.mxnet.javaapi.DataDesc;
import org.apache.mxnet.javaapi.FullyConnectedParam;
import org.apache.mxnet.javaapi.Layout;
import org.apache.mxnet.javaapi.NDArray;
import org.apache.mxnet.javaapi.NDArray$;
import org.apache.mxnet.javaapi.Shape;
import org.apache.mxnet.javaapi.sumParam;
import org.junit.After;
import org.junit.Test;

/** The Java wrappers, from outside their package. */
public class JavaApiTest {
  private final ResourceScope scope = new ResourceScope();
  private final NDArray x = new NDArray(new float[] {1, 2, 3, 4}, shape(2, 2), Context.cpu());

  @After
  public void closeScope() {
    scope.close();
  }

  private static Shape shape(int... extents) {
    return new Shape(extents);
  }

  private static void assertValues(NDArray array, float... expected) {
    assertArrayEquals(expected, array.toArray(), 0);
  }

  @Test
  public void makesArrays() {
    assertValues(NDArray.ones(Context.cpu(), List.of(2)), 1, 1);
    assertValues(NDArray.array(List.of(5f, 6f), shape(2), null), 5, 6);
    assertValues(NDArray.arange(0, 4, 2, 2, Context.cpu(), DType.Float32()), 0, 0, 2, 2);
    assertEquals(DType.Float64(), NDArray.full(shape(1), 0.1, null).dtype());
    assertEquals(0.1, NDArray.arrayWithDouble(List.of(0.1), shape(1), null).toFloat64Scalar(), 0);
  }

  @Test
  public void computesAndUpdatesInPlace() {
    assertValues(x.add(1f).multiply(x).subtract(2.0).div(2f), 0, 2, 5, 9);
    assertValues(x.pow(2f).mod(5f).greater(1f), 0, 1, 1, 0);
    assertValues(NDArray.maximum(2.5f, x.T()), 2.5f, 3, 2.5f, 4);
    assertSame(x, x.multiplyInplace(2f));
    x.at(0).set(0f);
    assertValues(x, 0, 0, 6, 8);
  }

  @Test
  public void callsOperatorsWithArgumentsOrParams() {
    assertValues(NDArray.concat(new NDArray[] {x, x}, 2, null, null)[0], 1, 2, 1, 2, 3, 4, 3, 4);
    assertValues(NDArray$.MODULE$.sum(new sumParam(x))[0], 10);
    assertValues(NDArray.FullyConnected(new FullyConnectedParam(x, x, null, 2).setNo_bias(true))[0], 5, 11, 11, 25);

    NDArray out = NDArray.zeros(Context.cpu(), new int[] {2});
    sumParam byRow = new sumParam(x).setAxis(shape(1)).setOut(out);
    assertSame(out.nd(), NDArray.sum(byRow)[0].nd());
    assertSame(out.nd(), byRow.getOut());
    assertValues(out, 3, 7);
    assertThrows(MXNetError.class, () -> NDArray.sum(byRow.setAxis(shape(2))));
  }

  @Test
  public void wrappersAreEqualByValue() {
    assertEquals(x, x.copy());
    assertEquals(x.hashCode(), x.copy().hashCode());
    assertNotEquals(x, x.T());
    assertEquals(new Shape(List.of(2, 2)), x.shape());
    assertEquals(new Context("cpu", 0), x.context());
    assertEquals("gpu", Context.devtype2str().get(2));
    assertEquals("DataDesc[d,(2,2),float32,NT]", new DataDesc("d", x.shape(), DType.Float32(), Layout.NT()).toString());
  }

  @Test
  public void aScopeKeepsAReturnedWrapper() {
    NDArray[] parts = new NDArray[1];
    NDArray kept = ResourceScope.using(() -> (parts[0] = x.add(1f)).add(1f));
    assertValues(kept, 3, 4, 5, 6);
    assertTrue(parts[0].nd().isDisposed());
  }
}
