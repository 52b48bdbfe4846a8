package org.apache.mxnet

import java.nio.{ByteBuffer, ByteOrder, ReadOnlyBufferException}

import DType._

class NDArraySuite extends ScopedSuite {
  private val dtypes = Seq(Float32, Float64, Float16, UInt8, Int32, Int8, Int64)

  test("factories give the shape, dtype and values asked for") {
    for (dtype <- dtypes) {
      val ones = NDArray.ones(Shape(1, 2), dtype = dtype)
      assertEquals((ones.shape, ones.dtype, ones.size), (Shape(1, 2), dtype, 2))
      assertValues(ones, 1, 1)
    }
    assertEquals(NDArray.full(Shape(1), 0.1).toFloat64Scalar, 0.1)
    assertEquals(NDArray.array(Array(0.1), Shape(1)).dtype, Float64)
    assertValues(NDArray.arange(1, Some(3), repeat = 2), 1, 1, 2, 2)
    assertValues(NDArray.arange(3), 0, 1, 2)
    assertValues(NDArray.onehotEncode(vector(1, 0), NDArray.ones(2, 3)), 0, 1, 0, 1, 0, 0)
    intercept[IllegalArgumentException](NDArray.array(Array(1f), Shape(2)))
  }

  test("nested arrays give their shape and dtype, and ragged ones are refused") {
    assertEquals(NDArray.toNDArray(Array(Array(0f, 1f, 2f), Array(3f, 4f, 5f))), counting(2, 3))
    assertEquals(NDArray.toNDArray(Array[Any](1.0, 2.0)).dtype, Float64)
    val cycle = new Array[Any](1)
    cycle(0) = cycle
    for (bad <- Seq[Array[_]](Array(Array(1f), Array(1f, 2f)), Array("1"), Array[Any](1f, 2.0), cycle)) {
      intercept[IllegalArgumentException](NDArray.toNDArray(bad))
    }
  }

  test("set converts to the array's dtype") {
    for (dtype <- dtypes) {
      val array = NDArray.zeros(Shape(2), dtype = dtype)
      assertValues(array.set(Array(1.0, 2.0)), 1, 2)
      assertValues(array.set(Array(3f, 4f)), 3, 4)
      assertValues(array.set(vector(5, 6)), 5, 6)
      assertValues(array.set(7), 7, 7)
      intercept[IllegalArgumentException](array.set(Array(1f)))
    }
  }

  test("uint8 reads as unsigned, and internal casts as the JVM does") {
    val bytes = vector(200).asType(UInt8)
    assertEquals(
      (bytes.toScalar, bytes.internal.toIntArray(0), bytes.internal.getRaw(0)),
      (200f, 200, -56.toByte)
    )
    val values = Array(-1.9f, 300.5f, 3e10f, Float.NaN)
    val internal = vector(values.toSeq: _*).internal
    assertEquals(internal.toIntArray.toSeq, values.map(_.toInt).toSeq)
    assertEquals(internal.toLongArray.toSeq, values.map(_.toLong).toSeq)
    assertEquals(internal.toByteArray.toSeq, values.map(_.toByte).toSeq)
  }

  test("buffers of every kind are read and written at their position") {
    for (
      buffer <- Seq(
        ByteBuffer.allocate(12),
        ByteBuffer.allocate(16).position(4).slice,
        ByteBuffer.allocateDirect(12)
      )
    ) {
      vector(1, 2).copyTo(buffer.position(4))
      assertEquals((buffer.position(), buffer.order(ByteOrder.LITTLE_ENDIAN).getFloat(8)), (12, 2f))
      for (source <- Seq(buffer, buffer.asReadOnlyBuffer)) {
        assertValues(NDArray.fromBuffer(source.position(4), Shape(2)), 1, 2)
        assert(!source.hasRemaining)
      }
      intercept[IllegalArgumentException](vector(1, 2).copyTo(buffer.position(5)))
      intercept[IllegalArgumentException](vector(1, 2).set(buffer.position(0)))
      intercept[ReadOnlyBufferException](vector(1).copyTo(buffer.asReadOnlyBuffer))
    }
    assertEquals(vector(7).asType(Int64).toByteBuffer.getLong, 7L)
  }

  test("arithmetic takes arrays and scalars") {
    val (a, b) = (vector(6, 8), vector(2, 3))
    assertEquals(
      Seq(a + b, a - b, a * b, a % b, a ** b, -a),
      Seq(vector(8, 11), vector(4, 5), vector(12, 24), vector(0, 2), vector(36, 512), vector(-6, -8))
    )
    assertEquals(
      Seq(a + 1, a - 1f, a * 0.5, a / 4, a % 5, a ** 2),
      Seq(vector(7, 9), vector(5, 7), vector(3, 4), vector(1.5f, 2), vector(1, 3), vector(36, 64))
    )
    assert(((((a += b) -= 1) *= b) /= 2) eq a)
    assertValues((a %= 4) **= 2, 9, 9)
    assertEquals(
      Seq(NDArray.power(2, b), NDArray.maximum(2.5f, b), NDArray.minimum(a, b)),
      Seq(vector(4, 8), vector(2.5f, 3), b)
    )
    intercept[MXNetError](a + vector(1))
    intercept[MXNetError](a + a.asType(Float64))
  }

  test("arithmetic gives what the operators give, on every dtype and format") {
    for (a <- dtypes.map(vector(0, 3).asType) :+ counting(2, 2).toSparse()) {
      def described(array: NDArray) = (array.toArray.toSeq, array.shape, array.dtype, array.sparseFormat)
      assertEquals(
        described(a * a),
        described(NDArray.invoke("_mul", Seq(a, a), Map.empty[String, String]).head)
      )
      assertEquals(
        described(a * 1.5f),
        described(NDArray.invoke("_mul_scalar", Seq(a), Map("scalar" -> "1.5")).head)
      )
    }
  }

  test("a scalar may stand on the left") {
    import NDArrayConversions._
    val a = vector(1, 4)
    assertEquals(
      Seq(5 - a, 8f / a, 2.0 ** a, 2 > a),
      Seq(vector(4, 1), vector(8, 2), vector(2, 16), vector(1, 0))
    )
  }

  test("comparisons broadcast and give 0 or 1") {
    val greater = vector(1) < counting(2, 2)
    assertEquals(greater.shape, Shape(2, 2))
    assertValues(greater, 0, 0, 1, 1)
    val a = counting(3)
    assertEquals(
      Seq(a >= 1, a <= vector(1), NDArray.equal(a, 1), NDArray.notEqual(a, vector(1))),
      Seq(vector(0, 1, 1), vector(1, 1, 0), vector(0, 1, 0), vector(1, 0, 1))
    )
  }

  test("views share memory, and T copies") {
    val a = counting(3, 2)
    assertEquals(
      Seq(a.slice(1), a.slice((1, 3)), a.at(-1), a.at(0).at(1)).map(_.shape),
      Seq(Shape(1, 2), Shape(2, 2), Shape(2), Shape(1))
    )
    val transposed = a.T
    a.at(-1).set(9)
    a.reshape(Shape(2)).set(7)
    assertValues(a, 7, 7, 2, 3, 9, 9)
    assertValues(transposed, 0, 2, 4, 1, 3, 5)
    Seq[NDArray => Any](_.at(3), _.at(-4), _.slice(-1), _.slice(2, 1), _.slice(2, 4)).foreach(view =>
      intercept[MXNetError](view(a))
    )
  }

  test("reshape reads its codes") {
    val a = counting(2, 3, 4)
    assertEquals(a.reshape(Array(0, -1)).shape, Shape(2, 12))
    assertEquals(a.reshape(Array(-1L, 0L), Some(true)).shape, Shape(6, 4))
    assertEquals(a.reshape(Array(-3L, -2L)).shape, Shape(6, 4))
    intercept[MXNetError](a.reshape(Array(-1, -1)))
  }

  test("concatenate joins along an axis") {
    val a = counting(2, 1)
    assertValues(NDArray.concatenate(Seq(a, counting(2, 2)), axis = 1), 0, 0, 1, 1, 2, 3)
    assert(NDArray.concatenate(Seq(a), alwaysCopy = false) eq a)
    intercept[IllegalArgumentException](NDArray.concatenate(a, counting(2, 2)))
  }

  test("results and copies report their context") {
    val a = NDArray.ones(Context.cpu(2), 1)
    assertEquals(
      Seq(a + a, a.T, a.slice(0), a.copy(), a.copyTo(Context.cpu(1))).map(_.context.deviceId),
      Seq(2, 2, 2, 2, 1)
    )
    assert(a.asInContext(Context.cpu(2)) eq a)
    assertEquals(
      NDArray.invoke("_ones", Nil, Map("shape" -> "(1,)", "ctx" -> "cpu(4)")).head.context,
      Context.cpu(4)
    )
  }

  test("equal arrays hash alike, whatever the dtype, and NaN equals nothing") {
    val (a, b) = (vector(0f, 1f), NDArray.array(Array(-0.0, 1.0), Shape(2), Context.cpu(1)))
    assertEquals((a, a.hashCode), (b, b.hashCode))
    assertNotEquals(a, a.reshape(Shape(1, 2)))
    val nan = vector(Float.NaN)
    assert(!nan.equals(nan))
  }

  test("toScalar needs one element on at most one axis") {
    intercept[IllegalArgumentException](counting(1, 1).toScalar)
    intercept[IllegalArgumentException](counting(2).toScalar)
  }

  test("NumPy's scalars and empty arrays compute and print") {
    NumpyScope.enableNumpyShape.withScope {
      assertEquals((NDArray.ones(Shape()) + 1).toString, "2.0\n<NDArray () cpu(0) float32>")
      val empty = NDArray.ones(0, 3) * 2
      assertEquals((empty.shape, empty.toArray.length, empty.internal.toIntArray.length), (Shape(0, 3), 0, 0))
    }
  }

  test("toString lays values out as MXNet did") {
    assertEquals(counting(2, 2).toString, "[\n [0.0,1.0]\n [2.0,3.0]\n]\n<NDArray (2,2) cpu(0) float32>")
    assert(counting(1, 1, 1).toString.startsWith("[\n [\n  [0.0]\n  ]\n]\n"))
    assert(counting(11, 1).toString.contains(" [9.0]\n\n ... with length 11\n]\n"))
    val ends = Seq(0 to 9, 991 to 1000).map(_.map(_.toFloat).mkString(","))
    assert(counting(1001).toString.startsWith(ends.mkString("[", "\n ... ", "]\n")))
  }

  test("invoke names what it refuses") {
    def refusal(op: String, attrs: (String, String)*) =
      intercept[MXNetError](NDArray.invoke(op, Seq(vector(1)), attrs.toMap)).getMessage
    assert(refusal("no_such_op").contains("no_such_op"))
    assert(refusal("sum", "axes" -> "0").contains("axes"))
    assert(refusal("sum", "axis" -> "é😀").contains("é😀"))
  }

  test("random arrays are seeded, and fill out") {
    def draw() = {
      Random.seed(7)
      (
        Random.uniform(2, 3, Shape(100)),
        Random.normal(5, 0.1f, out = NDArray.zeros(Shape(100), dtype = Float64))
      )
    }
    val (uniform, normal) = draw()
    assertEquals((uniform, normal), draw())
    assert(uniform.toArray.forall(x => x >= 2 && x < 3) && normal.toArray.distinct.length > 90)
    assertEqualsDouble(normal.toFloat64Array.sum / 100, 5, 0.05)
    intercept[IllegalArgumentException](Random.uniform(0, 1))
  }
}
