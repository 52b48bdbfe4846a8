package example;

import org.apache.mxnet.infer.Detector;
import org.apache.mxnet.infer.ModelOptions;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.context.annotation.Bean;

@SpringBootApplication
@EnableConfigurationProperties(Settings.class)
public class DetectionService {
  public static void main(String[] arguments) {
    SpringApplication.run(DetectionService.class, arguments);
  }

  /** Warm before the port opens. Spring closes it after the last request. */
  @Bean
  Detector detector(Settings settings) {
    // One thread for each call, and so a worker for each processor, answers the most calls a second.
    ModelOptions options =
        new ModelOptions()
            .withThreads(1)
            .withQueueLimit(settings.queue())
            .withBatching(settings.batch(), settings.batchDelay())
            .withMaxPixels(settings.maxPixels());
    if (settings.size() != null) options = options.withSize(settings.size(), settings.size());
    Detector detector = settings.model().isEmpty() ? Detector.detr(options) : Detector.open(settings.model(), options);
    detector.warmUp();
    return detector;
  }
}
