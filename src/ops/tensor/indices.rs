//! From arrays of indices to places in the data. Indices may have any dtype, and lose their fractions.

use std::iter::zip;

use crate::memory::Block;
use crate::ops::prelude::*;
use crate::ops::strided::{Axis, Strided};
use crate::ops::tasks::in_chunks;

/// What becomes of an index that is not on its axis. In the order of the GPU kernels' enum.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum OutOfRange {
    Clip,
    Wrap,
    Refuse,
    /// A negative one counts from the end, and any other is refused.
    FromEnd,
}

impl OutOfRange {
    #[inline]
    pub(crate) fn resolve(self, index: i64, len: usize) -> Result<usize> {
        let extent = len as i64;
        Ok(match self {
            _ if (0..extent).contains(&index) => index,
            Self::FromEnd if (-extent..0).contains(&index) => index + extent,
            Self::Clip if len > 0 => index.clamp(0, extent - 1),
            Self::Wrap if len > 0 => index.rem_euclid(extent),
            _ => bail!("the index {index} is out of range for the extent {len}"),
        } as usize)
    }

    /// The position in an array of `shape` that each index names: the index's own, but along `axis`.
    pub(super) fn element_positions(
        self,
        shape: &[usize],
        axis: usize,
        indices: View<'_>,
    ) -> Result<Block<usize>> {
        let (axes, mut positions) = (Axis::all_of(shape), Block::for_overwrite(indices.count())?);
        let across = zip(&axes, indices.shape).enumerate().map(|(at, (&Axis { stride, .. }, &extent))| {
            Axis { extent, stride: if at == axis { 0 } else { stride } }
        });
        Strided::new(0, across).for_each(|place, position| positions[place] = position);
        let (len, stride) = (shape[axis], axes[axis].stride.cast_unsigned());
        for (position, &index) in zip(&mut *positions, &*indices.to::<i64>()?) {
            *position += self.resolve(index, len)? * stride;
        }
        Ok(positions)
    }

    /// Numbers the slices of an array of `shape` whose coordinates lie along the last axis of `indices`. The
    /// two share their first `batch_axes` axes.
    pub(super) fn slice_positions(
        self,
        shape: &[usize],
        batch_axes: usize,
        indices: View<'_>,
    ) -> Result<Block<usize>> {
        let (&depth, places) = indices.shape.split_last().expect("the shape rule checked the rank");
        let (in_batch, coordinates) = (places[batch_axes..].iter().product::<usize>(), indices.to::<i64>()?);
        let mut positions = Block::for_overwrite(places.iter().product())?;
        for (place, position) in positions.iter_mut().enumerate() {
            *position = if batch_axes == 0 { 0 } else { place / in_batch };
            for (&index, &extent) in zip(row(&coordinates, place, depth), &shape[batch_axes..]) {
                *position = *position * extent + self.resolve(index, extent)?;
            }
        }
        Ok(positions)
    }
}

/// Checks the shapes for `element_positions`.
pub(super) fn check_element_indices(data: &PartialShape, axis: i32, indices: &PartialShape) -> Result<()> {
    let (Some(available), Some(taken)) = (data.extents(), indices.extents()) else { return Ok(()) };
    let axis = resolve_axis(axis, available.len())?;
    let fits = |at: usize| {
        at == axis || taken[at].zip(available[at]).is_none_or(|(taken, available)| taken <= available)
    };
    ensure!(
        taken.len() == available.len() && (0..taken.len()).all(fits),
        "indices {indices} do not fit the data {data}"
    );
    Ok(())
}

/// The shape of all the slices that `slice_positions` numbers, if its rank is known.
pub(super) fn slices_shape(
    data: &PartialShape,
    batch_axes: usize,
    indices: &PartialShape,
) -> Result<PartialShape> {
    let (Some(extents), Some(places)) =
        (data.extents(), indices.at_least("indices", batch_axes.saturating_add(1))?)
    else {
        return Ok(PartialShape::default());
    };
    let Some((&Some(depth), places)) = places.split_last() else { return Ok(PartialShape::default()) };
    let rest = extents
        .get(batch_axes + depth..)
        .ok_or_else(|| failure!("{depth} coordinates are too many for {data}"))?;
    let agree =
        |(ours, theirs): (&Extent, &Extent)| ours.zip(*theirs).is_none_or(|(ours, theirs)| ours == theirs);
    ensure!(
        zip(&extents[..batch_axes], places).all(agree),
        "indices {indices} and the data {data} differ in their batches"
    );
    Ok(PartialShape::new(places.iter().chain(rest).copied()))
}

/// What `resolve` makes of each index and its place among them.
pub(crate) fn positions(
    indices: View<'_>,
    resolve: impl Fn(usize, i64) -> Result<usize>,
) -> Result<Block<usize>> {
    let mut positions = Block::for_overwrite(indices.count())?;
    for (place, (slot, &index)) in positions.iter_mut().zip(&*indices.to::<i64>()?).enumerate() {
        *slot = resolve(place, index)?;
    }
    Ok(positions)
}

/// Fills `output` with the `rows` of each of `groups` equal parts of `data`.
pub(crate) fn gather_rows(
    cpu: &Cpu,
    data: View<'_>,
    groups: usize,
    rows: &[usize],
    output: &mut ViewMut<'_>,
) {
    let Some(width) = output.count().checked_div(groups * rows.len()) else { return };
    let group_len = data.count() / groups;
    with_bits!(data.dtype, T => in_chunks(cpu, output.values::<T>(), width, width + 2, &|first, chunk| {
        let (mut group, mut next) = (&data.values::<T>()[first / rows.len() * group_len..], first % rows.len());
        with_short_len!(width => for run in chunk.chunks_exact_mut(width) {
            run.copy_from_slice(&group[rows[next] * width..][..width]);
            next += 1;
            if next == rows.len() {
                (group, next) = (&group[group_len..], 0);
            }
        }, 1);
    }));
}
