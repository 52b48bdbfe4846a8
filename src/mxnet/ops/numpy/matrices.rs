//! Diagonals and triangles.

use super::recipe::{Typing, recipe};
use super::shapes::moving;
use crate::mxnet::prelude::*;
use crate::ops::rules::distinct_axes;
use crate::ops::tensor::{Arithmetic, Border, Pad, Progression, Range, Reduction, Slice};

pub(super) fn declare(registry: &mut Registry) {
    registry.declare("_npi_tril", "Clears what lies above the diagonal k of each matrix.").build(
        |Offset { k }| {
            moving(move |b, data| {
                let (rows, columns) = match b.shape(data)?[..] {
                    [] => bail!("a scalar has no triangle"),
                    [side] => (side, side),
                    [.., rows, columns] => (rows, columns),
                };
                let kept = band(b, [rows, columns], Arithmetic::LesserEqual, k.into())?;
                or_zero(b, kept, data)
            })
        },
    );
    registry.declare("_np_diag", "Lays a vector on the diagonal k, or takes that of a matrix.").build(
        |Offset { k }| {
            moving(move |b, data| match b.rank(data)? {
                1 => lay_diagonal(b, data, k),
                2 => Diagonal { offset: k, axis1: 0, axis2: 1 }.take(b, data),
                rank => bail!("the data must have 1 or 2 axes, not {rank}"),
            })
        },
    );
    registry.declare("_np_diagflat", "Lays the flattened array on the diagonal k.").build(|Offset { k }| {
        moving(move |b, data| {
            let vector = b.flatten(data)?;
            lay_diagonal(b, vector, k)
        })
    });
    registry
        .declare("_np_diagonal", "Takes the diagonals across two axes, as a new last axis.")
        .build(|given: Diagonal| moving(move |b, data| given.take(b, data)));
    registry.declare("_np_trace", "Adds up the diagonals across two axes.").build(|given: Diagonal| {
        recipe(Typing::Promoted, move |b, x, _| {
            let diagonals = given.take(b, x[0])?;
            b.reduce(Reduction::Sum, diagonals, &[-1], false)
        })
    });
}

attributes! {
    struct Offset { k: i32 = "0" }

    struct Diagonal { offset: i32 = "0", axis1: i32 = "0", axis2: i32 = "1" }
}

/// A mask of the places whose column less their row compares so with `offset`.
pub(super) fn band(
    b: &mut dyn Builder,
    sides: [usize; 2],
    comparison: Arithmetic,
    offset: f64,
) -> Result<ValueId> {
    let columns = b.emit(Range { start: 0.0, step: 1.0, count: sides[1], dtype: DType::F64 }, &[])?;
    let rows = b.emit(Range { start: offset, step: 1.0, count: sides[0], dtype: DType::F64 }, &[])?;
    let rows = b.insert_axis(rows, 1)?;
    b.compare(comparison, columns, rows)
}

fn or_zero(b: &mut dyn Builder, mask: ValueId, data: ValueId) -> Result<ValueId> {
    let zero = b.scalar(0.0, b.dtype(data)?)?;
    b.select(mask, data, zero)
}

fn lay_diagonal(b: &mut dyn Builder, vector: ValueId, offset: i32) -> Result<ValueId> {
    let (margin, zero) = (offset.unsigned_abs() as usize, b.scalar(0.0, b.dtype(vector)?)?);
    let widths = smallvec![if offset > 0 { [margin, 0] } else { [0, margin] }];
    let columns = b.emit(Pad { widths, border: Border::Constant }, &[vector, zero])?;
    let side = b.extent(columns, 0)?;
    let diagonal = band(b, [side; 2], Arithmetic::Equal, offset.into())?;
    or_zero(b, diagonal, columns)
}

impl Diagonal {
    fn take(&self, b: &mut dyn Builder, data: ValueId) -> Result<ValueId> {
        let shape = b.shape(data)?;
        let pair = distinct_axes(&[self.axis1, self.axis2][..], shape.len())?;
        let (rows, columns) = (shape[pair[0]], shape[pair[1]]);
        let mut order: Shape = (0..shape.len()).filter(|axis| !pair.contains(axis)).collect();
        let mut flat: Shape = order.iter().map(|&axis| shape[axis]).collect();
        order.extend(pair);
        flat.push(element_count(&[rows, columns])?);
        let matrices = b.shuffle(data, &shape, &order, &flat)?;
        let margin = self.offset.unsigned_abs() as usize;
        let (row, column) = if self.offset < 0 { (margin, 0) } else { (0, margin) };
        let count = rows.saturating_sub(row).min(columns.saturating_sub(column));
        let taken = match count {
            0 => Progression::of(0..0),
            _ => Progression { first: row * columns + column, count, step: columns.cast_signed() + 1 },
        };
        b.slice(matrices, Slice::along(&flat, flat.len() - 1, taken))
    }
}
