//! Reading and writing the elements that indices or conditions name.

use super::generators::count_along;
use crate::onnx::ops::prelude::*;
use crate::ops::tensor::{
    Arithmetic, Gather, GatherElements, GatherSlices, NonZero, OutOfRange, ScatterElements, ScatterSlices,
};

pub(in crate::onnx::ops) const OPERATORS: &[Declaration] = &[
    op("Gather", 1.., 2..=2, |node| {
        let axis = node.or("axis", 0)?;
        node.is(Gather { axis, out_of_range: OutOfRange::FromEnd })
    }),
    op("GatherElements", 11.., 2..=2, |node| {
        let axis = node.or("axis", 0)?;
        node.is(GatherElements { axis, out_of_range: OutOfRange::FromEnd })
    }),
    op("GatherND", 11.., 2..=2, |node| {
        let batch_axes = node.or("batch_dims", 0)?;
        node.is(GatherSlices { batch_axes, out_of_range: OutOfRange::FromEnd })
    }),
    op("Scatter", 9.., 3..=3, scatter_elements),
    op("ScatterElements", 11.., 3..=3, scatter_elements),
    op("ScatterND", 11.., 3..=3, |node| {
        let combine = combination(node)?;
        node.is(ScatterSlices { combine, out_of_range: OutOfRange::FromEnd })
    }),
    op("TensorScatter", 24.., 2..=3, update_cache),
    op("ReverseSequence", 10.., 2..=2, reverse_sequences),
    op("NonZero", 9.., 1..=1, |node| node.is(NonZero)),
    op("Compress", 9.., 2..=2, |node| {
        let axis = node.get("axis")?;
        node.lower(move |b, x| {
            let (data, axis) = b.flat_without_axis(x[0], axis)?;
            b.compress(data, x[1], axis)
        })
    }),
];

fn combination(node: &mut Node) -> Result<Option<Arithmetic>> {
    let ways = [
        ("none", None),
        ("add", Some(Arithmetic::Add)),
        ("mul", Some(Arithmetic::Multiply)),
        ("max", Some(Arithmetic::Maximum)),
        ("min", Some(Arithmetic::Minimum)),
    ];
    node.choice("reduction", "none", &ways)
}

fn scatter_elements(node: &mut Node) -> Result<Lowering> {
    let (axis, combine) = (node.or("axis", 0)?, combination(node)?);
    node.is(ScatterElements { axis, combine, out_of_range: OutOfRange::FromEnd })
}

/// Stands a vector that has one value for each index of `axis` along that axis of `shape`.
fn stand_along(b: &mut dyn Builder, vector: ValueId, axis: usize, shape: &[usize]) -> Result<ValueId> {
    let vector = b.cast(vector, DType::I64)?;
    b.reshape(vector, &Shape::from_iter((0..shape.len()).map(|at| if at == axis { shape[at] } else { 1 })))
}

fn update_cache(node: &mut Node) -> Result<Lowering> {
    let axis: i32 = node.or("axis", -2)?;
    let out_of_range =
        node.choice("mode", "linear", &[("linear", OutOfRange::Refuse), ("circular", OutOfRange::Wrap)])?;
    node.lower(move |b, x| {
        let (cache, shape) = (b.shape(x[0])?, b.shape(x[1])?);
        let position = resolve_axis(axis, shape.len())?;
        ensure!(position > 0, "axis is {axis}, which is the batch's");
        let fits =
            cache.len() == shape.len() && (0..shape.len()).all(|at| at == position || cache[at] == shape[at]);
        ensure!(fits, "the update {} does not fit the cache {}", show(&shape), show(&cache));
        let mut places = count_along(b, 0.0, shape[position], position, shape.len())?;
        if let Some(starts) = x.get(2) {
            let starts = stand_along(b, starts, 0, &shape)?;
            places = b.binary(Arithmetic::Add, places, starts)?;
        }
        let places = b.expand(places, &shape)?;
        b.emit(ScatterElements { axis, combine: None, out_of_range }, &[x[0], places, x[1]])
    })
}

fn reverse_sequences(node: &mut Node) -> Result<Lowering> {
    let (batch_axis, time_axis): (usize, usize) = (node.or("batch_axis", 1)?, node.or("time_axis", 0)?);
    ensure!(
        matches!((batch_axis, time_axis), (0, 1) | (1, 0)),
        "batch_axis and time_axis must be 0 and 1, in either order"
    );
    node.lower(move |b, x| {
        let shape = b.shape(x[0])?;
        ensure!(shape.len() >= 2, "the input must have at least 2 axes, but is {}", show(&shape));
        let steps = count_along(b, 0.0, shape[time_axis], time_axis, shape.len())?;
        let lengths = stand_along(b, x[1], batch_axis, &shape)?;
        let last = b.with_scalar(Arithmetic::Subtract, lengths, 1.0)?;
        let (is_inside, mirrored) =
            (b.compare(Arithmetic::Lesser, steps, lengths)?, b.binary(Arithmetic::Subtract, last, steps)?);
        let sources = b.select(is_inside, mirrored, steps)?;
        let sources = b.expand(sources, &shape)?;
        b.emit(GatherElements { axis: time_axis as i32, out_of_range: OutOfRange::Refuse }, &[x[0], sources])
    })
}
