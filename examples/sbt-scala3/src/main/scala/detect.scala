import java.nio.file.Path

import scala.util.Using

import org.apache.mxnet.infer.{Detection, Detector, ModelOptions}

/** Prints the objects in a photo that the model is sure of. The first run downloads the model. */
@main def detect(photo: String): Unit =
  Using.resource(Detector.detr(new ModelOptions().withThreshold(0.9))): detector =>
    for Detection(label, _, score, box) <- detector.detect(Path.of(photo)) do println(f"$label $score%.2f $box")
