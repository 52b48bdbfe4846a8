package org.apache.mxnet.infer

import java.nio.file.Path

import org.apache.mxnet.Slow
import org.apache.mxnet.infer.vision.InputLayout
import org.junit.experimental.categories.Category

/** The large graphs, with weights, in the folder that `REMX_GRAPHS` names. Without it, these skip. */
@Category(Array(classOf[Slow]))
class LargeGraphsSuite extends InferSpec {
  private val folders =
    sys.env.get("REMX_GRAPHS").toSeq.flatMap(parent => CheckpointCase.foldersIn(Path.of(parent)))

  test("REMX_GRAPHS holds checkpoints") {
    assume(sys.env.contains("REMX_GRAPHS"), "REMX_GRAPHS is not set")
    assert(folders.nonEmpty)
  }

  for (folder <- folders) {
    val large = new CheckpointCase(folder)
    test(s"${folder.getFileName} matches through Predictor")(
      assertNoLeak(assertEquals(large.difference, None))
    )

    if (large.isDetector) test(s"${folder.getFileName} is a detector of as many classes as it has labels") {
      val labels = Labels.read(folder.resolve("synset.txt"))
      val size = InputLayout.Planes.sizeOf(large.inputs.head.shape)
      val options = rawPixels.withSize(size.width, size.height)
      Detector.open(large.prefix, options).close()
      assertRefused[IllegalArgumentException](s"${labels.size} classes")(
        Detector.open(large.prefix, options.withLabels("background" +: labels))
      )
      assertRefused[IllegalArgumentException](s"${labels.size} classes")(
        Detector.open(large.prefix, options.withLabels(labels.init))
      )
    }
  }
}
