import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.when;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Iterator;
import java.util.concurrent.TimeoutException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.LocatedFileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RemoteIterator;
import org.apache.mxnet.spark.ObjectDetection;
import org.apache.spark.api.java.function.FlatMapFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.StreamingQueryException;
import org.apache.spark.sql.streaming.Trigger;
import org.apache.spark.util.SerializableConfiguration;

/**
 * Finds the objects in every file under a folder. Usage: PHOTOS OUTPUT [MODEL]
 *
 * <p>The default model is DETR. Another, such as an .onnx file or hf://owner/name, must state its size and
 * pixel scale.
 *
 * <p>OUTPUT/results is a Parquet table of path, detections and error, partitioned by a status of "scored" or
 * "failed". The job lists the files once, in chunks, and runs over the chunks as a stream. Spark commits each
 * chunk exactly once, so after a crash the same command goes on where the job had stopped.
 */
public class DetectPhotos {
  public static void main(String[] args) throws IOException, StreamingQueryException, TimeoutException {
    if (args.length < 2 || args.length > 3) {
      throw new IllegalArgumentException("usage: PHOTOS OUTPUT [MODEL]");
    }
    SparkSession spark = SparkSession.builder().appName("DetectPhotos").getOrCreate();
    String output = args[1];
    listOnce(spark, args[0], output + "/listing");

    ObjectDetection detection = new ObjectDetection().setInputCol("path").setErrorCol("error");
    if (args.length == 3) {
      detection.setModel(args[2]);
    }
    Dataset<Row> paths =
        spark.readStream().schema("path STRING").option("maxFilesPerTrigger", 1).parquet(output + "/listing");
    detection
        .transform(paths.repartition(spark.sparkContext().defaultParallelism()))
        .withColumn("status", when(col("error").isNull(), "scored").otherwise("failed"))
        .writeStream()
        .format("parquet")
        .partitionBy("status")
        .option("checkpointLocation", output + "/checkpoint")
        .trigger(Trigger.AvailableNow())
        .start(output + "/results")
        .awaitTermination();
    spark.stop();
  }

  /** One task writes the listing as it arrives, so that no JVM ever holds all of it. */
  private static void listOnce(SparkSession spark, String photos, String listing) throws IOException {
    SerializableConfiguration hadoop = new SerializableConfiguration(spark.sparkContext().hadoopConfiguration());
    Path marker = new Path(listing, "_SUCCESS");
    if (marker.getFileSystem(hadoop.value()).exists(marker)) {
      return;
    }
    FlatMapFunction<Long, String> list = unused -> filesUnder(new Path(photos), hadoop.value());
    spark
        .range(0, 1, 1, 1)
        .flatMap(list, Encoders.STRING())
        .toDF("path")
        .write()
        .option("maxRecordsPerFile", spark.conf().get("spark.photos.perCommit", "20000"))
        .mode("overwrite")
        .parquet(listing);
  }

  private static Iterator<String> filesUnder(Path folder, Configuration hadoop) throws IOException {
    RemoteIterator<LocatedFileStatus> files = folder.getFileSystem(hadoop).listFiles(folder, true);
    return new Iterator<>() {
      @Override
      public boolean hasNext() {
        try {
          return files.hasNext();
        } catch (IOException failure) {
          throw new UncheckedIOException(failure);
        }
      }

      @Override
      public String next() {
        try {
          return files.next().getPath().toString();
        } catch (IOException failure) {
          throw new UncheckedIOException(failure);
        }
      }
    };
  }
}
