package org.apache.mxnet

import java.nio.{ByteBuffer, ByteOrder}

class DTypeSuite extends ScopedSuite {
  import DType._

  private val numbers = (DType.values - Unknown - Bool).toSeq
  private val signed = Map(Int8 -> 8, Int16 -> 16, Int32 -> 32, Int64 -> 64)
  private val unsigned = Map(UInt8 -> 8, UInt16 -> 16, UInt32 -> 32, UInt64 -> 64)

  private def longs(values: Long*): NDArray = {
    val buffer = ByteBuffer.allocate(8 * values.size).order(ByteOrder.LITTLE_ENDIAN)
    values.foreach(value => buffer.putLong(value))
    NDArray.fromBuffer(buffer.flip(), Shape(values.size), Int64)
  }

  private def wrapped(value: BigInt, dtype: DType): BigInt = unsigned.get(dtype) match {
    case Some(bits) => value.mod(BigInt(1) << bits)
    case None =>
      (value + (BigInt(1) << signed(dtype) - 1))
        .mod(BigInt(1) << signed(dtype)) - (BigInt(1) << signed(dtype) - 1)
  }

  private def run(operator: String, inputs: NDArray*): NDArray =
    NDArray.invoke(operator, inputs, Map.empty[String, String]).head

  test("small numbers survive a cast between any two dtypes") {
    val values = NDArray.array(Array.tabulate(1000)(index => (index % 128).toFloat), Shape(1000))
    for (from <- numbers; to <- numbers) assertEquals(values.asType(from).asType(to), values, s"$from to $to")
    for (from <- numbers) assertValues(vector(0, 2).asType(from).asType(Bool).asType(from), 0, 1)
  }

  test("integers wrap around between widths, and reach floats with their own sign") {
    val values = Seq(-1L, 40000L, 3000000000L, Long.MinValue, Long.MaxValue, (1L << 53) + 1)
    for (from <- signed.keys ++ unsigned.keys) {
      val (array, held) = (longs(values: _*).asType(from), values.map(value => wrapped(BigInt(value), from)))
      assertEquals(array.toFloat64Array.toSeq, held.map(_.toDouble), from)
      assertEquals(array.toArray.toSeq, held.map(_.toFloat), from)
      for (to <- signed.keys ++ unsigned.keys)
        assertEquals(
          array.asType(to).internal.toLongArray.toSeq,
          held.map(wrapped(_, to).toLong),
          s"$from to $to"
        )
    }
    assertValues(vector(4e9f).asType(UInt32), 4e9f)
    assertValues(vector(1e19f).asType(UInt64), 1e19f)
  }

  test("bfloat16 rounds to the nearest even, and computes as a float") {
    assertValues(vector(257, 259, 1e38f).asType(BFloat16), 256, 260, 9.96921e37f)
    val x = vector(2.5f, -0.25f, 2.25f).asType(BFloat16)
    assertValues(x * x, 6.25f, 0.0625f, 5.0625f)
    assertValues(run("sum", x), 4.5f)
    assertValues(run("abs", x), 2.5f, 0.25f, 2.25f)
    assertValues(run("argsort", x), 1, 2, 0)
    assertValues(run("dot", x, x), 11.375f)
  }

  test("the upper half of uint64 computes exactly, and is refused as an index") {
    val x = longs(-2, 1).asType(UInt64)
    assertEquals(NDArray.concatenate(x + 1f, x).internal.toLongArray.toSeq, Seq(-1L, 2L, -2L, 1L))
    assertEquals((x / 2f).internal.toLongArray.toSeq, Seq(Long.MaxValue, 0L))
    assertEquals(run("sort", x).internal.toLongArray.toSeq, Seq(1L, -2L))
    assertEquals(run("max", x).internal.toLongArray.toSeq, Seq(-2L))
    assertMentions(intercept[MXNetError](run("take", x, x)), "18446744073709551614")
  }

  test("integers that a float cannot tell apart are unequal, and a double prints beyond a float's range") {
    assertNotEquals(longs(1L << 24), longs((1L << 24) + 1))
    assert(NDArray.array(Array(1e300, 1e-300, 0.1), Shape(3)).toString.startsWith("[1.0E300,1.0E-300,0.1]"))
  }

  test("an array of rank 0 keeps its rank") {
    val x = NDArray.array(Array(3f), Shape())
    val results =
      Seq(x + 1f, x * x, run("abs", x), x.copy(), x.asType(Int16), NDArray.deserialize(x.serialize()))
    assertEquals(results.map(_.toScalar), Seq(4f, 9f, 3f, 3f, 3f, 3f))
    assertEquals(results.map(_.shape).distinct, Seq(Shape()))
    assertValues(run("broadcast_add", x, vector(1, 2)), 4, 5)
    assertEquals(vector(5).reshape(Shape()).shape, Shape())
    assertEquals((x += 1f).toString, "4.0\n<NDArray () cpu(0) float32>")
  }
}
