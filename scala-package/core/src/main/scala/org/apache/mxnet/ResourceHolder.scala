package org.apache.mxnet

/**
 * Lets an ordinary class keep its arrays when it is returned from `ResourceScope.using`. Case classes,
 * records and collections need no such help.
 *
 * {{{
 * class Sample(val image: NDArray, val label: NDArray) extends ResourceHolder {
 *   def heldResources: AnyRef = (image, label)
 * }
 * }}}
 */
trait ResourceHolder {

  /** What this object holds: a resource, or any array, collection, tuple or holder of them. May be null. */
  def heldResources: AnyRef
}
