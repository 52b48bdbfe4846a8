package org.apache.mxnet.spark

import scala.util.{Failure, Success, Try}

import org.apache.spark.ml.linalg.{SQLDataTypes, Vector => MLVector}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.types.{ArrayType, DataType, NumericType}

/**
 * Reads the samples in a column of vectors or arrays.
 *
 * @param lengths the length that each level of nesting must have
 */
private[spark] final class TensorColumn private (
    column: InputColumn,
    val shape: Vector[Int],
    lengths: List[Int]
) extends Serializable {
  val sampleLength: Int = shape.product

  /** As doubles, which hold the integers and the precision that some models take. */
  def read(row: InternalRow): Try[Array[Double]] = {
    val value = column.valueIn(row)
    fault(value, lengths) match {
      case Some(reason) => Failure(new IllegalArgumentException(s"column ${column.name}: $reason"))
      case None =>
        val sample = new Array[Double](sampleLength)
        flatten(value, sample, 0)
        Success(sample)
    }
  }

  private def fault(value: Any, expected: List[Int]): Option[String] = {
    def misfit(length: Int) = Some(length).filter(_ != expected.head).map { _ =>
      s"it has $length values where the shape ${shape.mkString("(", ",", ")")} needs ${expected.head}"
    }
    value match {
      case null => Some(if (expected == lengths) "it is null" else "it holds a null")
      case vector: MLVector => misfit(vector.size)
      case items: scala.collection.Seq[_] =>
        misfit(items.size).orElse(items.iterator.map(fault(_, expected.tail)).collectFirst { case Some(x) =>
          x
        })
      case _ => None
    }
  }

  /** Returns the place after the last one written. */
  private def flatten(value: Any, sample: Array[Double], at: Int): Int = value match {
    case vector: MLVector =>
      vector.foreachActive((index, entry) => sample(index) = entry)
      vector.size
    case items: scala.collection.Seq[_] => items.foldLeft(at)((next, item) => flatten(item, sample, next))
    case number =>
      sample(at) = number.asInstanceOf[Number].doubleValue
      at + 1
  }
}

private[spark] object TensorColumn {

  /** What can be checked before the shape is known. */
  def check(column: InputColumn): Unit =
    if (depth(column).isEmpty) column.refuse("ML vectors, or arrays of numbers")

  def apply(column: InputColumn, shape: Vector[Int]): TensorColumn = {
    val lengths = depth(column) match {
      case Some(1) => List(shape.product)
      case Some(levels) if levels == shape.size => shape.toList
      case _ => column.refuse(s"ML vectors, or arrays of numbers that are flat or nested ${shape.size} deep")
    }
    new TensorColumn(column, shape, lengths)
  }

  private def depth(column: InputColumn): Option[Int] =
    if (column.dataType == SQLDataTypes.VectorType) Some(1) else nesting(column.dataType)

  private def nesting(dataType: DataType): Option[Int] = dataType match {
    case ArrayType(element, _) => nesting(element).map(_ + 1)
    case _: NumericType => Some(0)
    case _ => None
  }
}
