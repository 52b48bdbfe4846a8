package org.apache.mxnet

package object internal {

  /** `scala.util.Using`, which Scala 2.12 lacks. */
  private[mxnet] def closing[R <: AutoCloseable, A](resource: R)(use: R => A): A =
    try use(resource)
    finally resource.close()

  /** Hands on what `finish` makes of `resource`, or closes it if there is nothing to hand on. */
  private[mxnet] def closingOnFailure[R <: AutoCloseable, A](resource: R)(finish: R => A): A =
    try finish(resource)
    catch {
      case failure: Throwable =>
        resource.close()
        throw failure
    }
}
