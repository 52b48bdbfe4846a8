//! The maximum of each bin of regions of interest, and the plain loop over bins that its rarer relatives share.

use std::ops::Range;

use super::roi_align::{image_of, refine_regions};
use crate::ops::prelude::*;

/// The inputs are those of [`RoiAlign`](super::RoiAlign), with the channels first. Boxes are rounded to whole pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RoiPool {
    /// The bins down and across.
    pub size: [usize; 2],
    /// What a box is multiplied by to give pixels.
    pub scale: f32,
}

/// The pixels from `start` to `end`, rounded outwards and clipped to `extent`.
pub(crate) fn covering<T: Real>(start: T, end: T, extent: usize) -> Range<usize> {
    let clip = |bound: T| (bound.cast::<i64>().max(0) as usize).min(extent);
    clip(start.floor())..clip(end.ceil()).max(clip(start.floor()))
}

/// The values of a rectangle in a plane whose lines have `width` pixels.
pub(crate) fn rectangle<T: Copy>(
    plane: &[T],
    width: usize,
    lines: Range<usize>,
    columns: Range<usize>,
) -> impl Iterator<Item = T> {
    lines.flat_map(move |y| &row(plane, y, width)[columns.clone()]).copied()
}

/// Sets each output to `pool(region's index, region, image, [channel, y, x])`, where the image has its channels first.
pub(crate) fn pool_bins<T: Real>(
    cpu: &Cpu,
    inputs: &[Input<T>],
    output: &mut Output<T>,
    pool: impl Fn(usize, &[T], &[T], [usize; 3]) -> Result<T> + Sync,
) -> Result<()> {
    let (Input { shape, values }, [_, channels, height, width]) = (inputs[0], dims(output.shape));
    try_for_rows(cpu, output.values, height * width, 16 * height * width, |plane, bins| {
        let region = row(inputs[1].values, plane / channels, inputs[1].shape[1]);
        bins.fill(T::zero());
        let Some(image) = image_of(region, shape[0])?.filter(|_| !values.is_empty()) else { return Ok(()) };
        let image = row(values, image, values.len() / shape[0]);
        for (bin, slot) in bins.iter_mut().enumerate() {
            *slot =
                pool(plane / channels, &region[1..], image, [plane % channels, bin / width, bin % width])?;
        }
        Ok(())
    })
}

impl RoiPool {
    /// The lines and the columns of one bin of a box, in a plane of `extents`.
    pub(super) fn bin<T: Real>(
        &self,
        corners: &[T],
        bin: [usize; 2],
        extents: [usize; 2],
    ) -> [Range<usize>; 2] {
        [0, 1].map(|axis| {
            let [first, last] = [1 - axis, 3 - axis].map(|side| (corners[side] * T::of(self.scale)).round());
            let size = (last - first + T::one()).at_least(T::one()) / T::count(self.size[axis]);
            let [start, end] = [bin[axis], bin[axis] + 1].map(|edge| T::count(edge) * size);
            covering(first + start.floor(), first + end.ceil(), extents[axis])
        })
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let [_, _, height, width] = dims(inputs[0].shape);
        pool_bins(cpu, inputs, &mut outputs[0], |_, corners, image, [channel, y, x]| {
            let [lines, columns] = self.bin(corners, [y, x], [height, width]);
            Ok(rectangle(row(image, channel, height * width), width, lines, columns)
                .reduce(T::max)
                .unwrap_or_default())
        })
    }
}

impl Operator for RoiPool {
    core_operator!();
    differentiable!(by 0);
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        refine_regions(inputs, &mut outputs[0], Channels::First, 5, self.size, Ok)
    }
}
