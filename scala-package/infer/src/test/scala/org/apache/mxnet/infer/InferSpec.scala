package org.apache.mxnet.infer

import scala.reflect.ClassTag

import org.apache.mxnet.RemxSuite

abstract class InferSpec extends RemxSuite {
  val defaults = new ModelOptions()
  val rawPixels: ModelOptions = defaults.withMean(0, 0, 0).withStd(1, 1, 1)

  def corners(box: Box): Seq[Float] = Seq(box.xmin, box.ymin, box.xmax, box.ymax)

  def assertClose(got: Seq[Float], want: Seq[Float], within: Double)(implicit at: munit.Location): Unit = {
    val agrees = got.size == want.size && got.zip(want).forall { case (a, b) => math.abs(a - b) <= within }
    assert(agrees, s"${got.take(20)} is not within $within of ${want.take(20)}")
  }

  /** Checks the exception's type, that its message has all the `words`, and that nothing stays allocated. */
  def assertRefused[E <: Throwable: ClassTag](
      words: String*
  )(call: => Any)(implicit at: munit.Location): Unit =
    assertNoLeak {
      val message = intercept[E](call).getMessage
      words.foreach(word => assert(message.contains(word), s"'$word' is not in: $message"))
    }
}
