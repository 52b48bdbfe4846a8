//! Pooling regions of interest into a fixed grid of bins.

use super::regions::{check_scale, pooled_size};
use crate::mxnet::prelude::*;
use crate::ops::nn::RoiPool;
use crate::ops::nn::bilinear::{Between, interpolate};
use crate::ops::nn::roi_align::{refine_regions, sample_count};
use crate::ops::nn::roi_pool::{covering, pool_bins, rectangle};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("ROIPooling", "The maximum of each bin of each region.")
        .inputs(&["data", "rois"])
        .build(|given: MaxPooling| {
            check_scale(given.spatial_scale)?;
            Ok(RoiPool { size: pooled_size(&given.pooled_size)?, scale: given.spatial_scale })
        });
    registry
        .declare(
            "_contrib_PSROIPooling",
            "The average of each bin of each region, from that bin's own channels.",
        )
        .inputs(&["data", "rois"])
        .build(|given: SensitiveAttributes| {
            let groups = if given.group_size == 0 { given.pooled_size } else { given.group_size };
            Sensitive::new(given.spatial_scale, given.output_dim, given.pooled_size, groups)
        });
    registry
        .declare("_contrib_DeformablePSROIPooling", "Like PSROIPooling, with a learned shift for each bin.")
        .inputs(&["data", "rois", "trans?"])
        .build(|given: DeformableAttributes| {
            let base =
                Sensitive::new(given.spatial_scale, given.output_dim, given.pooled_size, given.group_size)?;
            let parts = if given.part_size == 0 { given.pooled_size } else { given.part_size };
            Ok(Deformable { base, parts, given })
        });
}

attributes! {
    struct MaxPooling { pooled_size: Dims<usize>, spatial_scale: f32 }

    struct SensitiveAttributes { spatial_scale: f32, output_dim: usize, pooled_size: usize, group_size: usize = "0" }

    struct DeformableAttributes {
        spatial_scale: f32,
        output_dim: usize,
        group_size: usize,
        pooled_size: usize,
        part_size: usize = "0",
        sample_per_part: i32 = "1",
        trans_std: f32 = "0",
        no_trans: bool = "false",
    }
}

/// Position-sensitive pooling: each output channel has `groups` by `groups` planes, and a bin reads its own.
struct Sensitive {
    scale: f32,
    channels: usize,
    bins: usize,
    groups: usize,
}

impl Sensitive {
    fn new(scale: f32, channels: usize, bins: usize, groups: usize) -> Result<Self> {
        check_scale(scale)?;
        check_positive("output_dim", channels)?;
        check_positive("pooled_size", bins)?;
        check_positive("group_size", groups)?;
        Ok(Self { scale, channels, bins, groups })
    }

    fn plane<'a, T>(&self, image: &'a [T], pixels: usize, [channel, y, x]: [usize; 3]) -> &'a [T] {
        let group = |bin: usize| bin * self.groups / self.bins;
        row(image, (channel * self.groups + group(y)) * self.groups + group(x), pixels)
    }

    /// Where a region starts along x (0) or y (1), moved back by `shift`, and its length.
    fn side<T: Real>(&self, corners: &[T], side: usize, shift: T) -> (T, T) {
        let start = corners[side].round() * T::of(self.scale) - shift;
        let end = (corners[side + 2].round() + T::one()) * T::of(self.scale) - shift;
        (start, (end - start).at_least(T::of(0.1)))
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let [_, _, height, width] = dims(inputs[0].shape);
        pool_bins(cpu, inputs, &mut outputs[0], |_, corners, image, bin| {
            let span = |side: usize, bin: usize, extent| {
                let (start, length) = self.side(corners, side, T::zero());
                let size = length / T::count(self.bins);
                covering(T::count(bin) * size + start, T::count(bin + 1) * size + start, extent)
            };
            let (lines, columns) = (span(1, bin[1], height), span(0, bin[2], width));
            let area = T::count((lines.len() * columns.len()).max(1));
            Ok(rectangle(self.plane(image, height * width, bin), width, lines, columns).sum::<T>() / area)
        })
    }
}

impl Operator for Sensitive {
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        refine_regions(inputs, &mut outputs[0], Channels::First, 5, [self.bins; 2], |channels| {
            let needed = self.channels.saturating_mul(self.groups * self.groups);
            let channels = channels.unwrap_or(needed);
            ensure!(channels >= needed, "output_dim and group_size need {needed} channels, not {channels}");
            Ok(Some(self.channels))
        })
    }
}

struct Deformable {
    base: Sensitive,
    /// The shifts are given on a grid of this many parts each way.
    parts: usize,
    given: DeformableAttributes,
}

impl Deformable {
    /// A bin's shift along x (0) or y (1), as a share of its region's length.
    fn shift<T: Real>(&self, shifts: Input<T>, region: usize, [channel, y, x]: [usize; 3], side: usize) -> T {
        let (classes, parts) = (shifts.shape[1] / 2, self.parts);
        let part = |bin| {
            ((T::count(bin) / T::count(self.base.bins) * T::count(parts)).cast::<i64>() as usize)
                .min(parts - 1)
        };
        let plane = (region * classes + channel / (self.base.channels / classes)) * 2 + side;
        shifts.values[(plane * parts + part(y)) * parts + part(x)] * T::of(self.given.trans_std)
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let ([_, _, height, width], half) = (dims(inputs[0].shape), T::of(0.5));
        let samples = sample_count(self.given.sample_per_part, T::zero())?;
        pool_bins(cpu, inputs, &mut outputs[0], |region, corners, image, bin| {
            let points = |side: usize, extent: usize| {
                let (start, length) = self.base.side(corners, side, half);
                let shift = inputs.get(2).map_or(T::zero(), |&shifts| self.shift(shifts, region, bin, side));
                let size = length / T::count(self.base.bins);
                let first = T::count(bin[2 - side]) * size + start + shift * length;
                (0..samples)
                    .map(move |sample| first + T::count(sample) * (size / T::count(samples)))
                    .filter(move |&point| point >= -half && point <= T::count(extent) - half)
                    .map(move |point| Some(Between::clamped(point, extent)))
            };
            let (plane, lines, columns) =
                (self.base.plane(image, height * width, bin), points(1, height), points(0, width));
            let count = T::count((lines.clone().count() * columns.clone().count()).max(1));
            Ok(lines.flat_map(|y| columns.clone().map(move |x| interpolate(plane, width, y, x))).sum::<T>()
                / count)
        })
    }
}

impl Operator for Deformable {
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        self.base.refine(inputs, outputs, mode)?;
        let Some(shifts) = inputs.get_mut(2) else { return Ok(()) };
        shifts.constrain("trans", [outputs[0].extent(0), None, Some(self.parts), Some(self.parts)])?;
        let classes = divide(shifts.extent(1), 2, "channels of trans")?;
        divide(Some(self.base.channels), classes.unwrap_or(1), "output channels").map(drop)
    }

    fn input_names(&self) -> Option<&'static [&'static str]> {
        (!self.given.no_trans).then_some(&["data", "rois", "trans"])
    }
}
