//! Arrays whose elements follow from their positions.

use super::shapes::counts;
use crate::onnx::ops::prelude::*;
use crate::ops::tensor::{Arithmetic, Range};

pub(in crate::onnx::ops) const OPERATORS: &[Declaration] = &[
    op("ConstantOfShape", 9.., 1..=1, constant_of_shape),
    op("Range", 11.., 3..=3, range),
    op("EyeLike", 9.., 1..=1, |node| {
        let (dtype, diagonal): (Option<DType>, _) = (node.get("dtype")?, node.or("k", 0)?);
        node.lower(move |b, x| {
            let size = exactly("the input's shape", &b.shape(x[0])?)?;
            let mask = beside_diagonal(b, size, Arithmetic::Equal, diagonal)?;
            let dtype = dtype.map_or_else(|| b.dtype(x[0]), Ok)?;
            b.cast(mask, dtype)
        })
    }),
    op("Trilu", 14.., 1..=2, triangle),
    op("OneHot", 9.., 3..=3, one_hot),
];

/// The one element of a list.
pub(super) fn only(name: &str, integers: Option<Vec<i64>>) -> Result<i64> {
    exactly(name, &integers.unwrap_or_default()).map(|[integer]| integer)
}

/// The int64s from `start` on, along `axis` of an array of `rank` axes.
pub(super) fn count_along(
    b: &mut dyn Builder,
    start: f64,
    count: usize,
    axis: usize,
    rank: usize,
) -> Result<ValueId> {
    let numbers = b.emit(Range { start, step: 1.0, count, dtype: DType::I64 }, &[])?;
    b.reshape(numbers, &Shape::from_iter((0..rank).map(|at| if at == axis { count } else { 1 })))
}

fn constant_of_shape(node: &mut Node) -> Result<Lowering> {
    let value = node.get("value")?.map_or_else(|| Tensor::zeros(&[], DType::F32), Ok)?;
    ensure!(value.spec().count() == 1, "value must have one element, but is {}", value.spec());
    node.lower(move |b, x| {
        let (shape, value) =
            (counts("the shape", &x.integers(b, 0)?.unwrap_or_default())?, b.constant(value.reshaped(&[])?));
        b.expand(value, &shape)
    })
}

fn range(node: &mut Node) -> Result<Lowering> {
    // Halves are counted in float32, whatever less is asked for.
    let stash = if node.or("stash_type", DType::F32)? == DType::F64 { Some(DType::F64) } else { None };
    node.lower(move |b, x| {
        let dtype = common_dtype(&[b.dtype(x[0])?, b.dtype(x[1])?, b.dtype(x[2])?])?;
        if dtype.is_float() {
            let number = |index| x.number(b, index).map(Option::unwrap_or_default);
            let (start, limit, step) = (number(0)?, number(1)?, number(2)?);
            let count = ((limit - start) / step).ceil();
            ensure!(count.is_finite(), "steps of {step} do not lead from {start} to {limit}");
            let counted = stash.filter(|_| dtype.size() < size_of::<f32>()).unwrap_or(dtype);
            let numbers = b.emit(Range { start, step, count: count as usize, dtype: counted }, &[])?;
            return b.cast(numbers, dtype);
        }
        let integer = |name, index| only(name, x.integers(b, index)?).map(i128::from);
        let (start, limit, step) = (integer("start", 0)?, integer("limit", 1)?, integer("delta", 2)?);
        ensure!(step != 0, "steps of 0 do not lead from {start} to {limit}");
        let count =
            ((limit - start) * step.signum()).max(0).unsigned_abs().div_ceil(step.unsigned_abs()) as usize;
        // The bounds may have more digits than a float64 holds.
        let (numbers, start, step) = (
            b.emit(Range { start: 0.0, step: 1.0, count, dtype }, &[])?,
            b.reshape(x[0], &[])?,
            b.reshape(x[2], &[])?,
        );
        let distances = b.binary(Arithmetic::Multiply, numbers, step)?;
        b.binary(Arithmetic::Add, distances, start)
    })
}

/// A matrix that says how each element's `column - row` compares with `diagonal`.
fn beside_diagonal(
    b: &mut dyn Builder,
    [rows, columns]: [usize; 2],
    comparison: Arithmetic,
    diagonal: i64,
) -> Result<ValueId> {
    let diagonal = diagonal.clamp(-(rows as i64), columns as i64);
    let (columns, rows) = (count_along(b, 0.0, columns, 1, 2)?, count_along(b, diagonal as f64, rows, 0, 2)?);
    b.compare(comparison, columns, rows)
}

fn triangle(node: &mut Node) -> Result<Lowering> {
    let comparison = if node.or("upper", true)? { Arithmetic::GreaterEqual } else { Arithmetic::LesserEqual };
    node.lower(move |b, x| {
        let diagonal = if x.get(1).is_some() { only("k", x.integers(b, 1)?)? } else { 0 };
        let &matrix =
            b.shape(x[0])?.last_chunk().ok_or_else(|| failure!("the input must have at least 2 axes"))?;
        let (is_kept, zero) =
            (beside_diagonal(b, matrix, comparison, diagonal)?, b.scalar(0.0, b.dtype(x[0])?)?);
        b.select(is_kept, x[0], zero)
    })
}

fn one_hot(node: &mut Node) -> Result<Lowering> {
    let (axis, counts_from_end): (i32, _) = (node.or("axis", -1)?, node.opset() >= 11);
    node.lower(move |b, x| {
        let depth = x.number(b, 1)?.unwrap_or_default();
        ensure!(depth >= 1.0, "depth is {depth}, but must be at least 1");
        let (depth, rank) = (depth as usize, b.rank(x[0])? + 1);
        let indices = b.cast(x[0], DType::I64)?;
        let (mut indices, classes) =
            (b.insert_axis(indices, axis)?, count_along(b, 0.0, depth, resolve_axis(axis, rank)?, rank)?);
        if counts_from_end {
            let is_negative = b.with_scalar(Arithmetic::Lesser, indices, 0.0)?;
            let from_end = b.with_scalar(Arithmetic::Add, indices, depth as f64)?;
            indices = b.select(is_negative, from_end, indices)?;
        }
        let (is_hot, values) = (b.compare(Arithmetic::Equal, indices, classes)?, b.reshape(x[2], &[2])?);
        let values = b.split(values, 0, [1, 1])?;
        b.select(is_hot, values[1], values[0])
    })
}
