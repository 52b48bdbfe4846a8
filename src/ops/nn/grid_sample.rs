//! Sampling images at the points of a grid.

use super::Interpolation;
use crate::cuda::{Fields, Launch, fields};
use crate::ops::prelude::*;

/// The inputs are channels-first images and a grid of `[batch, size.., axes]`. A point names the last axis first, and its
/// coordinates run from -1 to 1 across the image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GridSample {
    pub interpolation: Interpolation,
    pub outside: Outside,
    /// Whether -1 and 1 are the centres of the outermost pixels. Otherwise they are their outer edges.
    pub aligns_corners: bool,
}

/// What lies beyond an image. In the order of the GPU kernel's enum.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outside {
    Zeros,
    /// The nearest pixel.
    Edge,
    Reflection,
}

/// The pixel of a tap that reads nothing.
const NOWHERE: usize = usize::MAX;
/// The taps of this many points stay in the first-level cache.
const POINTS_AT_ONCE: usize = 256;

impl GridSample {
    fn taps_per_axis(&self) -> usize {
        if matches!(self.interpolation, Interpolation::Nearest(_)) {
            1
        } else {
            2 * self.interpolation.radius()
        }
    }

    /// Brings a place into an axis of `extent` pixels, unless there are zeros beyond it.
    #[inline(always)]
    fn confine<T: Real>(&self, mut place: T, extent: usize) -> T {
        if self.outside == Outside::Zeros {
            return place;
        }
        let last = T::count(extent - 1);
        if self.outside == Outside::Reflection {
            let margin = if self.aligns_corners { T::zero() } else { T::of(0.5) };
            let span = last + margin + margin;
            place = span - ((place + margin).abs() % (span + span) - span).abs() - margin;
        }
        place.max(T::zero()).min(last)
    }

    /// The pixels along one axis that make the sample at a coordinate, and their weights.
    #[inline(always)]
    pub(super) fn taps_along<T: Real>(&self, coordinate: T, extent: usize) -> [(usize, T); 4] {
        let (stretch, size) = (coordinate + T::one(), T::count(extent));
        let place =
            if self.aligns_corners { stretch * (size - T::one()) } else { stretch * size - T::one() }.half();
        let pixel = |at: T| {
            let at = self.confine(at, extent);
            if at >= T::zero() && at < size { (at.cast::<i64>() as usize).min(extent - 1) } else { NOWHERE }
        };
        let mut taps = [(NOWHERE, T::zero()); 4];
        match self.interpolation {
            Interpolation::Nearest(rounding) => {
                taps[0] = (pixel(rounding.round(self.confine(place, extent))), T::one())
            }
            filter => {
                let first = place.floor() + T::one() - T::count(filter.radius());
                for (tap, slot) in taps[..2 * filter.radius()].iter_mut().enumerate() {
                    let at = first + T::count(tap);
                    *slot = (pixel(at), filter.weight(at - place));
                }
            }
        }
        taps
    }

    /// Finds the pixels of a plane of `size` that make the sample at `point`.
    #[inline(always)]
    fn locate<T: Real>(&self, point: &[T], size: &[usize], pixels: &mut [usize], weights: &mut [T]) {
        let (each, mut found) = (self.taps_per_axis(), 1);
        (pixels[0], weights[0]) = (0, T::one());
        for (&coordinate, &extent) in point.iter().rev().zip(size) {
            let along = self.taps_along(coordinate, extent);
            // Each tap so far becomes several. Going backwards overwrites none before it is read.
            for tap in (0..found).rev() {
                let (outer, share) = (pixels[tap], weights[tap]);
                for (at, &(pixel, weight)) in (tap * each..).zip(&along[..each]) {
                    pixels[at] =
                        if outer == NOWHERE || pixel == NOWHERE { NOWHERE } else { outer * extent + pixel };
                    weights[at] = share * weight;
                }
            }
            found *= each;
        }
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (Input { shape, values }, grid) = (inputs[0], inputs[1].values);
        let (channels, size, points) =
            (shape[1], &shape[2..], outputs[0].shape[2..].iter().product::<usize>());
        if values.is_empty() {
            outputs[0].values.fill(T::zero());
            return Ok(());
        }
        let (taps, plane_len) = (self.taps_per_axis().pow(size.len() as u32), size.iter().product());
        // A task takes some planes of one image, and finds the taps of a few points for all of them at once.
        let planes = (1..=channels)
            .rev()
            .filter(|planes| channels.is_multiple_of(*planes))
            .find(|planes| {
                shape[0] * channels / planes >= cpu.threads() || planes * points < TASK_ELEMENTS / 8
            })
            .unwrap_or(1);
        try_for_rows(
            cpu,
            outputs[0].values,
            planes * points,
            (planes * points).saturating_mul(taps),
            #[inline(always)]
            |task, output| {
                let (mut pixels, mut weights) =
                    (cpu.scratch(POINTS_AT_ONCE * taps)?, cpu.scratch(POINTS_AT_ONCE * taps)?);
                let grid = row(grid, task * planes / channels, points * size.len());
                for (first, grid) in
                    (0..).step_by(POINTS_AT_ONCE).zip(grid.chunks(POINTS_AT_ONCE * size.len()))
                {
                    for (index, point) in grid.chunks_exact(size.len()).enumerate() {
                        self.locate(
                            point,
                            size,
                            row_mut(&mut pixels, index, taps),
                            row_mut(&mut weights, index, taps),
                        );
                    }
                    for (index, samples) in (task * planes..).zip(output.chunks_exact_mut(points)) {
                        let (plane, samples) =
                            (row(values, index, plane_len), &mut samples[first..][..grid.len() / size.len()]);
                        match taps {
                            // With a constant count, the loop over the taps is unrolled.
                            4 => sample(plane, &pixels, &weights, 4, samples),
                            _ => sample(plane, &pixels, &weights, taps, samples),
                        }
                    }
                }
                Ok(())
            },
        )
    }
}

#[inline(always)]
fn sample<T: Real>(plane: &[T], pixels: &[usize], weights: &[T], taps: usize, samples: &mut [T]) {
    for (slot, (pixels, weights)) in
        samples.iter_mut().zip(pixels.chunks_exact(taps).zip(weights.chunks_exact(taps)))
    {
        let terms = pixels.iter().zip(weights);
        *slot = terms.fold(T::zero(), |total, (&pixel, &weight)| {
            plane.get(pixel).map_or(total, |&value| total + value * weight)
        });
    }
}

impl Operator for GridSample {
    core_operator!();
    on_gpu!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let Some(data) = inputs[0].at_least("data", 3)? else { return Ok(()) };
        let rank = data.len() - 2;
        ensure!(rank <= 3, "data must have 3 to 5 axes, but is {}", inputs[0]);
        inputs[1].constrain("grid", [data[0]].into_iter().chain(vec![None; rank]).chain([Some(rank)]))?;
        let size = (1..=rank).map(|axis| inputs[1].extent(axis));
        outputs[0].constrain("output", [inputs[1].extent(0), data[1]].into_iter().chain(size))
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        check_float(inputs[1])?;
        Ok(smallvec![inputs[0]])
    }

    fn gradient_rule(&self) -> Option<&dyn Differentiable> {
        (self.interpolation == Interpolation::Linear && self.outside == Outside::Zeros).then_some(self)
    }
}

impl GpuKernel for GridSample {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        /// They share the work of finding a point's taps.
        const CHANNELS_PER_THREAD: usize = 4;
        let (data, output, size) = (inputs[0], outputs[0], &inputs[0].shape[2..]);
        let kernel = Source::Sampling
            .kernel(data.real()?, [c"sample_lines", c"sample_planes", c"sample_volumes"][size.len() - 1]);
        let (grid, channels) = (work.read_as(inputs[1], data.computed_dtype()), data.shape[1]);
        let (points, groups) = (output.shape[2..].iter().product(), channels.div_ceil(CHANNELS_PER_THREAD));
        let extents: Fields = size.iter().rev().chain(&[1; 2]).take(3).map(|&extent| extent.into()).collect();
        let sampling = fields![
            self.outside as usize,
            self.aligns_corners,
            channels,
            CHANNELS_PER_THREAD,
            Fields::divisor(points),
            Fields::divisor(groups),
            extents
        ];
        let count = data.shape[0] * groups * points;
        let arguments = arguments![output, data, grid, count, sampling, self.interpolation.filter()];
        work.launch(Launch::for_each(kernel, count, arguments));
        Some(())
    }
}
