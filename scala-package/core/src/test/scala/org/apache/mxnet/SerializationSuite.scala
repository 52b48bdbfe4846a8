package org.apache.mxnet

import java.io.{ByteArrayInputStream, ByteArrayOutputStream, ObjectInputStream, ObjectOutputStream}
import java.nio.{ByteBuffer, ByteOrder}
import java.nio.file.{Files, Paths}

import scala.collection.immutable.ListMap

import com.esotericsoftware.kryo.Kryo
import com.esotericsoftware.kryo.io.{Input, Output}
import com.esotericsoftware.kryo.serializers.JavaSerializer
import org.objenesis.strategy.StdInstantiatorStrategy

class SerializationSuite extends ScopedSuite {
  private def newFile(): String = tempDir().resolve("arrays 1.params").toString

  private def throughJava[T](value: T): T = {
    val bytes = new ByteArrayOutputStream
    new ObjectOutputStream(bytes).writeObject(value)
    new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray)).readObject().asInstanceOf[T]
  }

  private def throughKryo(array: NDArray)(configure: Kryo => Any): NDArray = {
    val (kryo, output) = (new Kryo, new Output(4096))
    kryo.setInstantiatorStrategy(new StdInstantiatorStrategy)
    configure(kryo)
    kryo.writeClassAndObject(output, array)
    kryo.readClassAndObject(new Input(output.toBytes)).asInstanceOf[NDArray]
  }

  test("a record has MXNet's layout, and comes back on cpu(0)") {
    val expected = ByteBuffer.allocate(36).order(ByteOrder.LITTLE_ENDIAN)
    expected.putInt(0xf993fac9).putInt(0).putInt(1).putLong(1).putInt(1).putInt(0).putInt(0).putFloat(1)
    assertEquals(vector(1).serialize().toSeq, expected.array.toSeq)
    val copy = NDArray.deserialize(NDArray.ones(Context.cpu(3), 1).serialize())
    assertEquals((copy, copy.context), (vector(1), Context.cpu()))
  }

  test("names are saved unchanged and in order") {
    val (file, names) = (newFile(), Seq("z", "arg:w", "", "😀"))
    NDArray.save(file, ListMap(names.map(_ -> counting(2)): _*))
    assertEquals(NDArray.load(file)._1.toSeq, names)
    assert(Files.readAllBytes(Paths.get(file)).endsWith("😀".getBytes("UTF-8")))
    assertEquals(NDArray.load2Map(file)(""), counting(2))
  }

  test("a plain list has no names, and an empty map round-trips") {
    val file = newFile()
    NDArray.save(file, Seq(vector(1), counting(2, 2).toSparse()))
    assertEquals(NDArray.load2Array(file).map(_.isSparse).toSeq, Seq(false, true))
    assertNoLeak(intercept[IllegalArgumentException](NDArray.load2Map(file)))
    NDArray.save(file, Map.empty[String, NDArray])
    assertEquals(NDArray.load2Map(file).size, 0)
  }

  test("every proper prefix of a file or a record is refused") {
    val (file, record) = (newFile(), counting(2, 3).serialize())
    intercept[MXNetError](NDArray.load(file))
    NDArray.save(file, Map("a" -> counting(2, 3), "b" -> vector(1)))
    val bytes = Files.readAllBytes(Paths.get(file))
    assertNoLeak {
      bytes.indices.foreach { length =>
        Files.write(Paths.get(file), bytes.take(length))
        assert(intercept[MXNetError](NDArray.load(file)).getMessage.contains(file))
      }
      record.indices.foreach(length => intercept[MXNetError](NDArray.deserialize(record.take(length))))
    }
  }

  test("small types survive Java serialization") {
    val values = (Context.cpu(2), DataDesc("d", Shape(1, 2), DType.Int32, Layout.NT))
    assertEquals(throughJava(values), values)
  }

  test("an array in a closure travels by value, into no scope") {
    for (array <- Seq(NDArray.ones(Context.cpu(1), 2, 2), counting(2, 2).toSparse())) {
      val copy = ResourceScope.using()(throughJava(SerializationSuite.returning(array)))()
      assertEquals((copy, copy.context, copy.isSparse), (array, array.context, array.isSparse))
      copy.dispose()
      assert(!array.isDisposed)
    }
  }

  test("Kryo's field copy holds no handle, and says what to do") {
    val array = vector(1, 2)
    val empty = throughKryo(array)(identity)
    for (use <- Seq[NDArray => Any](_.toArray, _.shape, array + _, _.dispose())) {
      assert(intercept[IllegalStateException](use(empty)).getMessage.contains("JavaSerializer"))
    }
    assert(empty.toString.contains("empty"))
    val copy = throughKryo(array)(_.addDefaultSerializer(classOf[NDArray], new JavaSerializer))
    assertValues(copy, 1, 2)
    copy.dispose()
  }
}

object SerializationSuite {
  private def returning(array: NDArray): () => NDArray = () => array
}
