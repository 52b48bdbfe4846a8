package org.apache.mxnet.spark

import org.apache.spark.SparkConf

import org.apache.mxnet.RemxSuite

/** No test can start YARN or Kubernetes, so these go by their settings. `ClusterSuite` has real executors. */
class MemoryGrantSuite extends RemxSuite {
  private val Kubernetes = "k8s://https://cluster.invalid"

  private def conf(master: String, settings: (String, String)*) =
    new SparkConf(false)
      .setMaster(master)
      .setAll(settings.map { case (key, value) => s"spark.$key" -> value })

  private def overhead(master: String, settings: (String, String)*) =
    MemoryGrant.executorOverhead(conf(master, settings: _*)).map(_.mebibytes)

  test("the overhead is the one that Spark asks its cluster for") {
    for (master <- Seq("yarn", Kubernetes)) {
      assertEquals(overhead(master), Some(384L))
      assertEquals(overhead(master, "executor.memory" -> "8g"), Some(819L))
      assertEquals(
        overhead(master, "executor.memory" -> "8192", "executor.memoryOverheadFactor" -> "0.25"),
        Some(2048L)
      )
      assertEquals(
        overhead(master, "executor.memory" -> "8g", "executor.memoryOverhead" -> "500"),
        Some(500L)
      )
    }
    val python = Seq("executor.memory" -> "10g", "kubernetes.memoryOverheadFactor" -> "0.4")
    assertEquals(Seq(Kubernetes, "yarn").map(overhead(_, python: _*)), Seq(Some(4096L), Some(1024L)))
    val least = if (org.apache.spark.SPARK_VERSION.startsWith("3.")) 384L else 1024L
    assertEquals(overhead("yarn", "executor.minMemoryOverhead" -> "1g"), Some(least))
  }

  test("without containers, only a cluster's stated overhead counts") {
    assertEquals(overhead("spark://cluster.invalid:7077"), None)
    assertEquals(overhead("spark://cluster.invalid:7077", "executor.memoryOverhead" -> "1g"), Some(1024L))
    assertEquals(overhead("local[2]", "executor.memoryOverhead" -> "1g"), None)
  }

  test("the cap leaves the JVM its part of the overhead, unless the user has set one") {
    def cap(settings: (String, String)*) =
      MemoryGrant.ofExecutors(conf("yarn", settings: _*)).map(_.bytes >> 20)
    assertEquals(cap("executor.memory" -> "8g"), Some(563L))
    assertEquals(cap("executor.memoryOverhead" -> "5g"), Some(4096L))
    assertEquals(
      cap("executor.extraJavaOptions" -> "-Dremx.maxBytes=1g -Xss2m -Dremx.maxBytes=2g"),
      Some(2048L)
    )
  }

  test("the advised overhead is enough") {
    for (wanted <- Seq(1L, 100L << 20, (1024L << 20) + 1, 7777L << 20)) {
      val advised = MemoryGrant.Overhead("spark.executor.memoryOverhead", 0).advice(wanted).split('=').last
      val granted = MemoryGrant.ofExecutors(conf("yarn", "executor.memoryOverhead" -> advised)).get.bytes
      assert(granted >= wanted && granted < wanted + (3 << 20), s"$advised grants $granted for $wanted")
    }
  }
}
