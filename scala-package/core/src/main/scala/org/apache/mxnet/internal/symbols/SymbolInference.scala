package org.apache.mxnet.internal.symbols

import org.apache.mxnet.{DataDesc, DType, NumpyScope, Shape, Symbol}
import org.apache.mxnet.internal.jni.{Native, SymbolNatives}

/** Shape and type inference over a graph. */
private[mxnet] object SymbolInference {

  /** What is known of a graph's arguments, outputs and auxiliary states. */
  final case class Known[A](args: Vector[Option[A]], outputs: Vector[Option[A]], aux: Vector[Option[A]]) {
    def variables: Vector[Option[A]] = args ++ aux

    /** All of it, or three nulls unless all is known. */
    def orNulls: (IndexedSeq[A], IndexedSeq[A], IndexedSeq[A]) =
      if ((args ++ outputs ++ aux).contains(None)) (null, null, null)
      else (args.flatten, outputs.flatten, aux.flatten)
  }

  def shapes(symbol: Symbol, stated: Iterable[(String, Shape)]): Known[Shape] = {
    val (names, shapes) = stated.toVector.filter(_._2 != null).unzip
    val extents = shapes.map(_.toLongs).toArray
    val inferred =
      Native.call(SymbolNatives.inferShapes(symbol.handle, names.toArray, extents, NumpyScope.isNumpyShape))
    split(
      symbol,
      inferred.toVector.map(shape => if (shape.contains(-1L)) None else Some(Shape.fromLongs(shape)))
    )
  }

  def types(
      symbol: Symbol,
      stated: Iterable[(String, DType.DType)],
      completes: Boolean = false
  ): Known[DType.DType] = {
    val (names, types) = stated.toVector.filter { case (_, dtype) =>
      dtype != null && dtype != DType.Unknown
    }.unzip
    val inferred =
      Native.call(SymbolNatives.inferTypes(symbol.handle, names.toArray, types.map(_.id).toArray, completes))
    split(symbol, inferred.toVector.map(id => if (id < 0) None else Some(DType(id))))
  }

  /**
   * The arrays to allocate for the arguments and the auxiliary states. A type that nothing decides is float32, and a
   * training label whose shape nothing decides gets one element, since it is never read.
   */
  def variables(
      symbol: Symbol,
      statedShapes: Map[String, Shape],
      statedTypes: Map[String, DType.DType]
  ): (IndexedSeq[DataDesc], IndexedSeq[DataDesc]) = {
    val (argNames, labels) = (symbol.listArguments(), symbol.labelInputs)
    val names = argNames ++ symbol.listAuxiliaryStates()
    val allShapes = shapes(symbol, statedShapes).variables
    val unknown = names.zip(allShapes).collect { case (name, None) if !labels(name) => name }
    require(
      unknown.isEmpty,
      s"the shapes given do not decide those of ${unknown.take(10).mkString(", ")}" +
        (if (unknown.length > 10) s" and ${unknown.length - 10} more" else "")
    )
    val allTypes = types(symbol, statedTypes, completes = true).variables.flatten
    names.indices
      .map(i => DataDesc(names(i), allShapes(i).getOrElse(Shape(1)), allTypes(i)))
      .splitAt(argNames.length)
  }

  private def split[A](symbol: Symbol, all: Vector[Option[A]]): Known[A] = {
    val (args, rest) = all.splitAt(symbol.listArguments().length)
    val (outputs, aux) = rest.splitAt(symbol.listOutputs().length)
    Known(args, outputs, aux)
  }
}
