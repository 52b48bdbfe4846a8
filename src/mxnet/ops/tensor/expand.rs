//! Operators that repeat elements: broadcasts, tiles and repeats.

use std::iter::{repeat_n, zip};

use smallvec::smallvec;

use super::arrangement::{Arrangement, Given, Layout};
use crate::Result;
use crate::mxnet::{Dims, Registry};
use crate::ops::rules::{Along, Extent, Extents, product, show_extents};
use crate::ops::strided::{Axis, Strided};
use crate::tensor::{ShapeMode, resolve_axis, show};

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

arrangements!(strided: BroadcastTo, BroadcastAxis, BroadcastLike, Tile, Repeat);

macro_rules! broadcast_layouts {
    ($($operator:ty),+) => {$(
        impl Layout for $operator {
            fn layout(&self, data: &[usize], output: &[usize]) -> Result<Strided> {
                Ok(Strided::broadcast(data, output))
            }
        }
    )+};
}

broadcast_layouts!(BroadcastTo, BroadcastAxis, BroadcastLike);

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
}

impl Layout for Tile {
    fn layout(&self, data: &[usize], output: &[usize]) -> Result<Strided> {
        let axes = Axis::all_of(data);
        let pairs = zip(padded(&self.reps, 1, output.len()), padded(&axes, Axis::repeating(1), output.len()));
        Ok(Strided::new(0, pairs.flat_map(|(times, axis)| [Axis::repeating(times), axis])))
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
}

impl Layout for Repeat {
    fn layout(&self, data: &[usize], _: &[usize]) -> Result<Strided> {
        let Along { outer, len, inner } = Along::axis_or_flat(data, self.axis)?;
        Ok(Strided::broadcast(&[outer * len, 1, inner], &[outer * len, self.repeats, inner]))
    }
}
