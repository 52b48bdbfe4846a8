package example;

import java.io.IOException;
import java.io.InputStream;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryType;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.RejectedExecutionException;
import org.apache.mxnet.UnreadableImageException;
import org.apache.mxnet.infer.CallOptions;
import org.apache.mxnet.infer.CallTimeoutException;
import org.apache.mxnet.infer.Detection;
import org.apache.mxnet.infer.Detector;
import org.apache.mxnet.infer.ModelMXBean;
import org.apache.mxnet.infer.Photo;
import org.springframework.http.HttpHeaders;
import org.springframework.http.HttpStatus;
import org.springframework.web.ErrorResponse;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.server.ResponseStatusException;

@RestController
class DetectionController {
  record Found(int width, int height, List<Detection> detections) {}

  record Model(List<String> labels, Optional<String> inputSize) {}

  record Metrics(ModelMXBean detector, long heapBytesAfterCollection) {}

  private final Detector detector;
  private final Settings settings;

  DetectionController(Detector detector, Settings settings) {
    this.detector = detector;
    this.settings = settings;
  }

  /** The request's thread is free again as soon as the photo is queued. */
  @PostMapping(path = "/detect", consumes = {"image/*", "application/octet-stream"})
  CompletableFuture<Found> detect(
      InputStream body,
      @RequestParam(required = false) Double threshold,
      @RequestParam(required = false) Integer topK,
      @RequestParam(required = false) List<String> classes,
      @RequestParam(required = false) Integer timeoutMs)
      throws IOException {
    Duration timeout = settings.timeout();
    if (timeoutMs != null && timeoutMs < timeout.toMillis()) timeout = Duration.ofMillis(timeoutMs);
    CallOptions options = new CallOptions().withTimeout(timeout);
    if (threshold != null) options = options.withThreshold(threshold);
    if (topK != null) options = options.withTopK(topK);
    if (classes != null) options = options.withClasses(classes);
    return detector
        .detectAsync(Photo.encoded(upload(body), "the upload"), options)
        .thenApply(found -> new Found(found.width(), found.height(), found.asList()));
  }

  @GetMapping("/model")
  Model model() {
    return new Model(detector.labels(), detector.inputSize().map(size -> size.width + "x" + size.height));
  }

  @GetMapping("/metrics")
  Metrics metrics() {
    long heap = 0;
    for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
      if (pool.getType() == MemoryType.HEAP) heap += pool.getCollectionUsage().getUsed();
    }
    return new Metrics(detector.metrics(), heap);
  }

  @ExceptionHandler(RejectedExecutionException.class)
  ErrorResponse busy(RejectedExecutionException full) {
    return ErrorResponse.builder(full, HttpStatus.SERVICE_UNAVAILABLE, "The queue is full.")
        .header(HttpHeaders.RETRY_AFTER, "1")
        .build();
  }

  @ExceptionHandler(CallTimeoutException.class)
  ErrorResponse late(CallTimeoutException timeout) {
    return ErrorResponse.create(timeout, HttpStatus.GATEWAY_TIMEOUT, "There was no answer in time.");
  }

  @ExceptionHandler({UnreadableImageException.class, IllegalArgumentException.class})
  ErrorResponse bad(RuntimeException mistake) {
    return ErrorResponse.create(mistake, HttpStatus.BAD_REQUEST, mistake.getMessage());
  }

  private byte[] upload(InputStream body) throws IOException {
    int limit = Math.toIntExact(settings.maxUpload().toBytes());
    byte[] bytes = body.readNBytes(limit);
    if (body.read() != -1) {
      throw new ResponseStatusException(HttpStatus.PAYLOAD_TOO_LARGE, "A photo may have " + limit + " bytes.");
    }
    return bytes;
  }
}
