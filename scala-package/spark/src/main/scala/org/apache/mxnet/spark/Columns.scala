package org.apache.mxnet.spark

import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.types.{DataType, StructType}

/** The column that a transformer reads. */
private[spark] final case class InputColumn(schema: StructType, index: Int) {
  def name: String = schema(index).name

  def dataType: DataType = schema(index).dataType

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

  def append(schema: StructType, name: String, dataType: DataType): StructType = {
    require(!schema.fieldNames.exists(_.equalsIgnoreCase(name)), s"the column $name exists already")
    schema.add(name, dataType)
  }

  /** Encoders drop metadata, which holds ML attributes and a stream's watermark. */
  def withMetadataOf(schema: StructType, frame: DataFrame): DataFrame = {
    val numbered = frame.toDF(schema.indices.map("_" + _): _*)
    numbered.select(schema.zipWithIndex.map { case (field, i) =>
      numbered("_" + i).as(field.name, field.metadata)
    }: _*)
  }
}
