package org.apache.mxnet.spark

import org.apache.spark.SparkConf
import org.apache.spark.serializer.KryoSerializer

import org.apache.mxnet._

/** The library's own types in users' Spark code. */
class ClosureSuite extends SparkSpec {
  private def array = NDArray.array(Array(1f, 2f), Shape(2))

  test("Shape, Context and DataDesc travel in closures, and come back through Kryo") {
    val values = (Shape(1, 3), Context.cpu(1), DataDesc("data", Shape(1, 3), DType.Float64, "NC"))
    assertEquals(spark.sparkContext.parallelize(Seq(0), 1).map(_ => values).collect().head, values)
  }

  test("an NDArray in a closure travels by value") {
    val captured = array
    val sums = spark.sparkContext.parallelize(Seq(10f, 20f), 2).map { n =>
      ResourceScope.using()((captured += n).toArray.sum)
    }
    assertEquals(sums.collect().toSeq, Seq(23f, 43f))
    assertEquals(captured.toArray.toSeq, Seq(1f, 2f))
    captured.dispose()
  }

  test("an NDArray that Kryo copied says what to do") {
    val kryo = new KryoSerializer(new SparkConf()).newInstance()
    ResourceScope.using() {
      val copy = kryo.deserialize[NDArray](kryo.serialize(array))
      assertMentions(intercept[IllegalStateException](copy.toArray).getMessage, "Kryo", "JavaSerializer")
    }
  }
}
