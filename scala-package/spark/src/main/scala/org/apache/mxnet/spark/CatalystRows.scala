package org.apache.mxnet.spark

import org.apache.commons.lang3.reflect.ConstructorUtils
import org.apache.spark.sql.{DataFrame, Encoders}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Alias, AttributeReference, BoundReference}
import org.apache.spark.sql.catalyst.plans.logical.{LogicalPlan, MapPartitions, SerializeFromObject}
import org.apache.spark.sql.functions.{col, struct, unwrap_udt}
import org.apache.spark.sql.types.{DataType, SQLUserDefinedType, StructType, UserDefinedType}

/**
 * `Dataset.mapPartitions` on rows as Spark stores them. The public one turns each value into a JVM object and
 * back, which alters some: a string that is not UTF-8, a date that the Julian calendar lacks, a collation.
 *
 * The plan is made of Spark's own nodes, so it needs no session extension. Unlike a UDF it is opaque to the
 * optimizer, which therefore cannot copy the work into each filter and projection that uses the result.
 */
private[spark] object CatalystRows {

  /** `work` may keep the rows that it is given, and gives rows of `schema`. */
  def mapPartitions(input: DataFrame, schema: StructType)(
      work: Iterator[InternalRow] => Iterator[InternalRow]
  ): DataFrame = {
    // Columns go by number, since their names may repeat.
    val packed = input.toDF(input.schema.indices.map(numbered): _*).select(struct(col("*")))
    val whole = new WholeRowType(StructType(schema.zipWithIndex.map { case (field, i) =>
      field.copy(name = numbered(i))
    }))
    val mapped = MapPartitions(
      (rows: Iterator[Any]) => work(rows.map(_.asInstanceOf[InternalRow].copy())),
      AttributeReference("row", whole, nullable = false)(),
      packed.queryExecution.analyzed
    )
    val stored = SerializeFromObject(Seq(Alias(BoundReference(0, whole, nullable = false), "row")()), mapped)
    frameOf(stored, like = packed).select(schema.zipWithIndex.map { case (field, i) =>
      unwrap_udt(col("row")).getField(numbered(i)).as(field.name, field.metadata)
    }: _*)
  }

  private def numbered(index: Int): String = "_" + index

  /** The class that has this constructor is `sql.Dataset` in Spark 3.5, and `sql.classic.Dataset` in 4. */
  private def frameOf(plan: LogicalPlan, like: DataFrame): DataFrame =
    ConstructorUtils.invokeConstructor(like.getClass, like.sparkSession, plan, Encoders.row(plan.schema))
}

/**
 * Hides a row's fields from `ObjectSerializerPruning`. That rule renumbers the fields of any struct that a query
 * uses in part, and counts on an encoder's expressions to do the same.
 */
private[spark] final class WholeRowType(val sqlType: DataType) extends UserDefinedType[WholeRow] {
  def serialize(whole: WholeRow): Any = whole.row

  def deserialize(stored: Any): WholeRow = new WholeRow(stored.asInstanceOf[InternalRow])

  def userClass: Class[WholeRow] = classOf[WholeRow]
}

/** Spark insists on such a class for the type, though the plan never makes one. */
@SQLUserDefinedType(udt = classOf[WholeRowType])
private[spark] final class WholeRow(val row: InternalRow)
