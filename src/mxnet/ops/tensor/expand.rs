//! Operators that repeat elements: broadcasts, tiles and repeats.

use std::iter::{repeat_n, zip};

use super::arrangement::{Arrangement, Given};
use crate::mxnet::prelude::*;
use crate::ops::rules::show_extents;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("broadcast_to", "Stretches axes of extent 1 to a shape, in which 0 keeps an extent.")
        .plain::<BroadcastTo>();
    registry
        .declare("broadcast_axis", "Stretches the given axes, each of extent 1, to the given sizes.")
        .aliases(&["broadcast_axes"])
        .plain::<BroadcastAxis>();
    registry
        .declare("broadcast_like", "Stretches the axes of lhs that have extent 1 to those of rhs.")
        .inputs(&["lhs", "rhs"])
        .plain::<BroadcastLike>();
    registry.declare("tile", "Repeats the whole array a number of times along each axis.").plain::<Tile>();
    registry
        .declare("repeat", "Repeats each element along an axis, or in the flattened array.")
        .plain::<Repeat>();
}

attributes! {
    struct BroadcastTo { shape: Dims<usize> = "()" }

    struct BroadcastAxis { axis: Dims = "()", size: Dims<usize> = "()" }

    struct BroadcastLike { lhs_axes: Option<Dims> = "None", rhs_axes: Option<Dims> = "None" }

    struct Tile { reps: Dims<usize> }

    struct Repeat { repeats: usize, axis: Option<i32> = "None" }
}

arrangements!(moving: BroadcastTo, BroadcastAxis, BroadcastLike, Tile, Repeat);

/// Checks that `data` broadcasts to `target`, which has the same rank.
fn stretched(data: &[Extent], target: Extents) -> Result<Extents> {
    let fits =
        |(from, to): (&Extent, &Extent)| from.zip(*to).is_none_or(|(from, to)| from == 1 || from == to);
    let is_valid = data.len() == target.len() && zip(data, &target).all(fits);
    ensure!(is_valid, "cannot broadcast {} to {}", show_extents(data), show_extents(&target));
    Ok(target)
}

impl Arrangement for BroadcastTo {
    fn extents(&self, Given { data, .. }: Given<'_>) -> Result<Extents> {
        let extent = |(axis, &extent): (usize, &usize)| match data.get(axis) {
            Some(&kept) if extent == 0 => kept,
            _ => Some(extent),
        };
        stretched(data, self.shape.iter().enumerate().map(extent).collect())
    }

    fn arrange(&self, builder: &mut dyn Builder, data: ValueId, output: &[usize]) -> Result<ValueId> {
        builder.expand(data, output)
    }
}

impl Arrangement for BroadcastAxis {
    fn extents(&self, Given { data, .. }: Given<'_>) -> Result<Extents> {
        let (axes, sizes) = (&self.axis, &self.size);
        ensure!(axes.len() == sizes.len(), "axis {} and size {} differ in length", show(axes), show(sizes));
        let mut extents = Extents::from_slice(data);
        for (&axis, &size) in zip(axes.iter(), sizes.iter()) {
            let extent = extents[resolve_axis(axis, data.len())?].replace(size).unwrap_or(1);
            ensure!(extent == 1, "axis {axis} has the extent {extent}, not 1");
        }
        Ok(extents)
    }

    fn arrange(&self, builder: &mut dyn Builder, data: ValueId, output: &[usize]) -> Result<ValueId> {
        builder.expand(data, output)
    }
}

impl Arrangement for BroadcastLike {
    fn extents(&self, Given { data, like, .. }: Given<'_>) -> Result<Extents> {
        let (Some(ours), Some(theirs)) = (&self.lhs_axes, &self.rhs_axes) else {
            return stretched(data, like.into());
        };
        let are_paired = ours.len() == theirs.len() && !ours.is_empty();
        ensure!(are_paired, "lhs_axes {} and rhs_axes {} must pair up", show(ours), show(theirs));
        let mut extents = Extents::from_slice(data);
        for (&ours, &theirs) in zip(ours.iter(), theirs.iter()) {
            extents[resolve_axis(ours, data.len())?] = like[resolve_axis(theirs, like.len())?];
        }
        stretched(data, extents)
    }

    fn arrange(&self, builder: &mut dyn Builder, data: ValueId, output: &[usize]) -> Result<ValueId> {
        builder.expand(data, output)
    }
}

/// `items` with `filler` before them, to a length of at least `len`.
fn padded<T: Copy>(items: &[T], filler: T, len: usize) -> impl Iterator<Item = T> {
    repeat_n(filler, len.saturating_sub(items.len())).chain(items.iter().copied())
}

impl Arrangement for Tile {
    fn extents(&self, Given { data, mode, .. }: Given<'_>) -> Result<Extents> {
        let reps = &self.reps;
        ensure!(mode == ShapeMode::NumPy || !reps.contains(&0), "reps {} must all be positive", show(reps));
        let pairs = zip(padded(data, Some(1), reps.len()), padded(reps, 1, data.len()));
        Ok(pairs.map(|(extent, times)| product(&[extent, Some(times)])).collect())
    }

    fn arrange(&self, builder: &mut dyn Builder, data: ValueId, output: &[usize]) -> Result<ValueId> {
        let shape = builder.shape(data)?;
        let data = builder.reshape(data, &Shape::from_iter(padded(&shape, 1, output.len())))?;
        builder.tile(data, &Shape::from_iter(padded(&self.reps, 1, output.len())))
    }
}

impl Arrangement for Repeat {
    fn extents(&self, Given { data, .. }: Given<'_>) -> Result<Extents> {
        let (mut extents, axis) = match self.axis {
            Some(axis) if self.repeats > 0 => (Extents::from_slice(data), resolve_axis(axis, data.len())?),
            _ => (smallvec![product(data)], 0),
        };
        extents[axis] = product(&[extents[axis], Some(self.repeats)]);
        Ok(extents)
    }

    fn arrange(&self, builder: &mut dyn Builder, data: ValueId, output: &[usize]) -> Result<ValueId> {
        let (data, axis) = match self.axis {
            Some(axis) if self.repeats > 0 => (data, resolve_axis(axis, output.len())?),
            _ => (builder.flatten(data)?, 0),
        };
        builder.repeat(data, axis, self.repeats)
    }
}
