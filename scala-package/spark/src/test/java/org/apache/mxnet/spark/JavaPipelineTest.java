package org.apache.mxnet.spark;

import static org.junit.Assert.assertEquals;

import java.io.IOException;
import java.util.List;
import org.apache.mxnet.infer.TestModels;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;

public class JavaPipelineTest {
  @Rule public final TemporaryFolder folder = new TemporaryFolder();

  @Test
  public void settersChainAndStagesLoad() throws IOException {
    String prefix = TestModels.blobDetector(folder.getRoot().toPath(), false, false, TestModels.Colours());
    Dataset<byte[]> photos = TestSpark.session().createDataset(List.of(TestSpark.photo(0)), Encoders.BINARY());
    String saved = folder.getRoot() + "/stage";

    ObjectDetection detection =
        new ObjectDetection().setModelPrefix(prefix).setInputShape(new int[] {3, 32, 64}).setInputCol("value");
    detection.setThreshold(0.7).save(saved);

    List<Row> found = ObjectDetection.load(saved).transform(photos).head().getList(1);
    assertEquals(1, found.size());
    assertEquals("blue", found.get(0).getAs("label"));
  }
}
