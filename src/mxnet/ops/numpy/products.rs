//! Sums of products.

use super::recipe::{Typing, cast_all, recipe};
use crate::mxnet::prelude::*;
use crate::ops::rules::distinct_axes;
use crate::ops::tensor::{Arithmetic, Equation};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("_npi_matmul", "Multiplies matrices, whose batches broadcast.")
        .inputs(&["a", "b"])
        .build(|()| {
            recipe(Typing::Promoted, |b, x, dtype| {
                let x = cast_all(b, x, dtype)?;
                b.matmul(x[0], x[1])
            })
        });
    registry
        .declare("_np_dot", "Sums products over the last axis of a and the last but one of b.")
        .inputs(&["a", "b"])
        .build(|()| recipe(Typing::Promoted, dot));
    registry
        .declare("_npi_tensordot", "Sums products over the given axes of a and b.")
        .inputs(&["a", "b"])
        .build(|Paired { a_axes_summed, b_axes_summed }| {
            recipe(Typing::Promoted, move |b, x, dtype| {
                contract(b, x, [&a_axes_summed[..], &b_axes_summed[..]], dtype)
            })
        });
    registry
        .declare("_npi_tensordot_int_axes", "Sums products over so many last axes of a and first axes of b.")
        .inputs(&["a", "b"])
        .build(|Overlap { axes }| {
            recipe(Typing::Promoted, move |b, x, dtype| {
                let most = b.rank(x[0])?.min(b.rank(x[1])?);
                ensure!(axes <= most, "axes is {axes}, but an input has only {most}");
                let (last, first) = (Vec::from_iter(-(axes as i32)..0), Vec::from_iter(0..axes as i32));
                contract(b, x, [&last[..], &first[..]], dtype)
            })
        });
    registry
        .declare("_npi_einsum", "Sums products, as Einstein's notation states them.")
        .inputs(&["data[]"])
        .build(|Einsum { num_args, subscripts, .. }| {
            let equation = Equation::parse(&subscripts, num_args)
                .map_err(|error| error.within(format_args!("subscripts '{subscripts}'")))?;
            recipe(Typing::Promoted, move |b, x, dtype| {
                let x = cast_all(b, x, dtype)?;
                equation.lower(b, &x)
            })
        });
}

attributes! {
    struct Paired { a_axes_summed: Dims<i32>, b_axes_summed: Dims<i32> }

    struct Overlap { axes: usize }

    struct Einsum { num_args: usize, subscripts: String = "", optimize: i32 = "0" }
}

fn dot(b: &mut dyn Builder, inputs: &[ValueId], dtype: DType) -> Result<ValueId> {
    let x = cast_all(b, inputs, dtype)?;
    match (b.rank(x[0])?, b.rank(x[1])?) {
        (0, _) | (_, 0) => b.binary(Arithmetic::Multiply, x[0], x[1]),
        (_, 1 | 2) => b.matmul(x[0], x[1]),
        _ => contract(b, &x, [&[-1], &[-2]], dtype),
    }
}

fn contract(b: &mut dyn Builder, inputs: &[ValueId], axes: [&[i32]; 2], dtype: DType) -> Result<ValueId> {
    let x = cast_all(b, inputs, dtype)?;
    let (left, right) = (Factor::new(b.shape(x[0])?, axes[0])?, Factor::new(b.shape(x[1])?, axes[1])?);
    let (summed, other) = (left.extents(&left.summed), right.extents(&right.summed));
    ensure!(summed == other, "the summed axes are {} and {}", show(&summed), show(&other));
    let (rows, columns) = (left.extents(&left.kept), right.extents(&right.kept));
    let (height, depth, width) = (element_count(&rows)?, element_count(&summed)?, element_count(&columns)?);
    let lhs = b.shuffle(x[0], &left.shape, &[&left.kept[..], &left.summed[..]].concat(), &[height, depth])?;
    let rhs =
        b.shuffle(x[1], &right.shape, &[&right.summed[..], &right.kept[..]].concat(), &[depth, width])?;
    let sums = b.matmul(lhs, rhs)?;
    b.reshape(sums, &[&rows[..], &columns[..]].concat())
}

/// A shape, and its axes by what becomes of them.
struct Factor {
    shape: Shape,
    summed: Shape,
    kept: Shape,
}

impl Factor {
    fn new(shape: Shape, axes: &[i32]) -> Result<Self> {
        let summed = distinct_axes(axes, shape.len())?;
        let kept = (0..shape.len()).filter(|axis| !summed.contains(axis)).collect();
        Ok(Self { shape, summed, kept })
    }

    fn extents(&self, axes: &[usize]) -> Shape {
        axes.iter().map(|&axis| self.shape[axis]).collect()
    }
}
