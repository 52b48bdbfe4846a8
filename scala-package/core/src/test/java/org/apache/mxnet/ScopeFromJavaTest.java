package org.apache.mxnet;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import java.util.ArrayList;
import java.util.List;
import org.junit.Test;

public class ScopeFromJavaTest {
  private static NDArray ones() {
    return NDArray.ones(Shape.create(2), Context.cpu(0), DType.Float32());
  }

  @Test
  public void tryWithResourcesFreesWhatWasNotMovedOut() {
    NDArray kept;
    NDArray freed;
    try (ResourceScope scope = new ResourceScope()) {
      freed = ones();
      kept = freed.$plus(freed);
      scope.moveToOuterScope(kept);
    }
    try (NDArray sum = kept) {
      assertTrue(freed.isDisposed());
      assertArrayEquals(new float[] {2, 2}, sum.toArray(), 0);
    }
    assertTrue(kept.isDisposed());
  }

  @Test
  public void aLambdaKeepsItsResult() {
    List<NDArray> temporaries = new ArrayList<>();
    NDArray held = ones();
    ResourceHolder holder =
        ResourceScope.using(
            () -> {
              temporaries.add(ones());
              temporaries.add(ones());
              return () -> List.of(held, temporaries.get(1));
            });
    assertTrue(temporaries.get(0).isDisposed());
    for (Object array : (List<?>) holder.heldResources()) {
      assertFalse(((NDArray) array).isDisposed());
      ((NDArray) array).close();
    }
  }
}
