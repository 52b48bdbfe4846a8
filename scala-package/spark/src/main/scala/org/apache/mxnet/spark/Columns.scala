package org.apache.mxnet.spark

import org.apache.spark.sql.catalyst.{CatalystTypeConverters, InternalRow}
import org.apache.spark.sql.types.{DataType, StringType, StructType}

/** The column that a transformer reads. */
private[spark] final case class InputColumn(schema: StructType, index: Int) {
  def name: String = schema(index).name

  def dataType: DataType = schema(index).dataType

  @transient private lazy val toScala: Any => Any = CatalystTypeConverters.createToScalaConverter(dataType)

  /** The column's value as a `Row` would give it. */
  def valueIn(row: InternalRow): Any = if (row.isNullAt(index)) null else toScala(row.get(index, dataType))

  def refuse(expected: String): Nothing =
    throw new IllegalArgumentException(
      s"the input column $name is ${dataType.catalogString}, but must hold $expected"
    )
}

/** Columns by name. A name is taken literally, dots and all, and its case matters only to break a tie. */
private[spark] object Columns {
  def find(schema: StructType, name: String): InputColumn = {
    val alike = schema.indices.filter(schema(_).name.equalsIgnoreCase(name))
    val matches = if (alike.size > 1) alike.filter(schema(_).name == name) else alike
    def fault = if (alike.isEmpty) "is missing from" else "is ambiguous among"
    require(matches.size == 1, s"the input column $name $fault: ${schema.fieldNames.mkString(", ")}")
    InputColumn(schema, matches.head)
  }

  def indexOf(schema: StructType, name: String, dataType: DataType): Option[Int] =
    Some(schema.indexWhere(field => field.name == name && field.dataType == dataType)).filter(_ >= 0)

  /** A string of any collation. */
  def textIndex(schema: StructType, name: String): Option[Int] =
    Some(schema.indexWhere(field => field.name == name && field.dataType.isInstanceOf[StringType]))
      .filter(_ >= 0)

  def append(schema: StructType, name: String, dataType: DataType): StructType = {
    require(!schema.fieldNames.exists(_.equalsIgnoreCase(name)), s"the column $name exists already")
    schema.add(name, dataType)
  }
}
