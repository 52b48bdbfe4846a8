package org.apache.mxnet.annotation

import scala.annotation.StaticAnnotation

/** Marks what MXNet 1.9.1 called experimental. It has no effect. */
class Experimental extends StaticAnnotation
