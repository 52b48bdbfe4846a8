//! Totals, extremes and rankings along axes.

use super::functions::or_zero;
use super::generators::only;
use crate::onnx::ops::prelude::*;
use crate::ops::tensor::{
    ArgReduce, Arithmetic, Border, Cumulative, GatherElements, OutOfRange, Pad, Reduction, Scalar, TopK,
    Unary,
};

pub(in crate::onnx::ops) const OPERATORS: &[Declaration] = &[
    op("ReduceSum", 1.., 1..=2, |node| reduce(node, 13, Reduction::Sum)),
    op("ReduceMean", 1.., 1..=2, |node| reduce(node, 18, Reduction::Mean)),
    op("ReduceProd", 1.., 1..=2, |node| reduce(node, 18, Reduction::Product)),
    op("ReduceMax", 1.., 1..=2, |node| reduce(node, 18, Reduction::Max)),
    op("ReduceMin", 1.., 1..=2, |node| reduce(node, 18, Reduction::Min)),
    op("ReduceL1", 1.., 1..=2, |node| reduce(node, 18, Reduction::SumOfMagnitudes)),
    op("ReduceL2", 1.., 1..=2, |node| reduce(node, 18, Reduction::Length)),
    op("ReduceSumSquare", 1.., 1..=2, |node| reduce(node, 18, Reduction::SumOfSquares)),
    op("ReduceLogSum", 1.., 1..=2, |node| over_axes(node, 18, log_sum)),
    op("ReduceLogSumExp", 1.., 1..=2, |node| over_axes(node, 18, log_sum_exp)),
    op("ArgMax", 1.., 1..=1, |node| search(node, true)),
    op("ArgMin", 1.., 1..=1, |node| search(node, false)),
    op("CumSum", 11.., 2..=2, |node| accumulate(node, false)),
    op("CumProd", 26.., 2..=2, |node| accumulate(node, true)),
    op("TopK", 1.., 1..=2, top_k).outputs(2),
];

/// Gives `reduce` the data, the axes and whether they stay. The axes are an input from the opset `moved` on.
fn over_axes(
    node: &mut Node,
    moved: i64,
    reduce: impl Fn(&mut dyn Builder, ValueId, &[i32], bool) -> Result<ValueId> + Send + Sync + 'static,
) -> Result<Lowering> {
    let (axes, keeps_axes) = (node.integers("axes", 1, moved)?, node.or("keepdims", true)?);
    let may_be_none = node.or("noop_with_empty_axes", false)?;
    node.lower(move |b, x| {
        let mut axes = axes.get(b, x)?.unwrap_or_default();
        if axes.is_empty() && !may_be_none {
            axes.extend(0..b.rank(x[0])? as i64);
        }
        let narrow = |&axis: &i64| i32::try_from(axis).map_err(|_| failure!("axis {axis} is out of range"));
        reduce(b, x[0], &axes.iter().map(narrow).collect::<Result<Vec<_>>>()?, keeps_axes)
    })
}

fn reduce(node: &mut Node, moved: i64, reduction: Reduction) -> Result<Lowering> {
    over_axes(node, moved, move |b, data, axes, keeps_axes| b.reduce(reduction, data, axes, keeps_axes))
}

fn log_sum(b: &mut dyn Builder, data: ValueId, axes: &[i32], keeps_axes: bool) -> Result<ValueId> {
    b.precisely(data, |b, data| {
        let sums = b.reduce(Reduction::Sum, data, axes, keeps_axes)?;
        b.unary(Unary::Log, sums)
    })
}

/// A finite peak is taken out first, so that no power overflows.
fn log_sum_exp(b: &mut dyn Builder, data: ValueId, axes: &[i32], keeps_axes: bool) -> Result<ValueId> {
    b.precisely(data, |b, data| {
        let peaks = b.reduce(Reduction::Max, data, axes, true)?;
        let sizes = b.unary(Unary::Abs, peaks)?;
        let is_finite = b.with_scalar(Arithmetic::Lesser, sizes, f64::INFINITY)?;
        let shifts = or_zero(b, is_finite, peaks)?;
        let shifted = b.binary(Arithmetic::Subtract, data, shifts)?;
        let powers = b.unary(Unary::Exp, shifted)?;
        let (logs, shifts) =
            (log_sum(b, powers, axes, keeps_axes)?, b.reduce(Reduction::Sum, shifts, axes, keeps_axes)?);
        b.binary(Arithmetic::Add, logs, shifts)
    })
}

fn search(node: &mut Node, finds_greatest: bool) -> Result<Lowering> {
    let (axis, keeps_axis) = (node.or("axis", 0)?, node.or("keepdims", true)?);
    let search = ArgReduce { finds_greatest, axis, keeps_axis, dtype: DType::I64 };
    if !node.or("select_last_index", false)? {
        return node.is(search);
    }
    node.lower(move |b, x| {
        let axis = resolve_axis(axis, b.rank(x[0])?)?;
        let (last, reversed) = (b.extent(x[0], axis)? as f64 - 1.0, b.reverse(x[0], axis)?);
        let from_end = b.emit(search, &[reversed])?;
        b.emit(Scalar { comes_first: true, ..Scalar::new(Arithmetic::Subtract, last) }, &[from_end])
    })
}

fn accumulate(node: &mut Node, multiplies: bool) -> Result<Lowering> {
    let (is_exclusive, is_reversed) = (node.or("exclusive", false)?, node.or("reverse", false)?);
    node.lower(move |b, x| {
        let rank = b.rank(x[0])?;
        let axis = resolve_axis(only("axis", x.integers(b, 1)?)?, rank)?;
        let turn = |b: &mut dyn Builder, data| if is_reversed { b.reverse(data, axis) } else { Ok(data) };
        let mut terms = turn(b, x[0])?;
        if is_exclusive {
            let widths = (0..rank).map(|at| [usize::from(at == axis), 0]).collect();
            let neutral = b.scalar(multiplies.into(), b.dtype(terms)?)?;
            let delayed = b.emit(Pad { widths, border: Border::Constant }, &[terms, neutral])?;
            terms = b.slice_axis(delayed, axis, 0..b.extent(terms, axis)?)?;
        }
        let running =
            |b: &mut dyn Builder, terms| b.emit(Cumulative { axis: axis as i32, multiplies }, &[terms]);
        let totals =
            if b.dtype(terms)?.is_float() { b.precisely(terms, running)? } else { running(b, terms)? };
        turn(b, totals)
    })
}

fn top_k(node: &mut Node) -> Result<Lowering> {
    // An order that is not asked for does no harm.
    node.ignore(&["sorted"]);
    let (axis, descending) = (node.or("axis", -1)?, node.or("largest", true)?);
    let stated: Option<i64> = if node.opset() < 10 { Some(node.required("k")?) } else { None };
    node.lower_all(move |b, x| {
        let count = stated.map_or_else(|| only("k", x.integers(b, 1)?), Ok)?;
        let count = usize::try_from(count).map_err(|_| failure!("k is {count}, but must not be negative"))?;
        let indices = b.emit(TopK { axis, count, descending }, &[x[0]])?;
        Ok(smallvec![
            b.emit(GatherElements { axis, out_of_range: OutOfRange::Refuse }, &[x[0], indices])?,
            indices
        ])
    })
}
