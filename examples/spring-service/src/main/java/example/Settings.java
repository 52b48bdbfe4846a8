package example;

import java.time.Duration;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.util.unit.DataSize;

/** See application.properties. */
@ConfigurationProperties("detection")
record Settings(
    String model,
    Integer size,
    int queue,
    int batch,
    Duration batchDelay,
    Duration timeout,
    DataSize maxUpload,
    long maxPixels) {}
