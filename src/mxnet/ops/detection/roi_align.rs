//! Averaging bilinear samples over the bins of regions of interest.

use bytemuck::Pod;

use super::regions::{check_scale, image_of, pool_bins, pooled_size, refine_regions, sample_count};
use crate::memory::Block;
use crate::mxnet::ops::nn::bilinear::{Between, interpolate};
use crate::mxnet::prelude::*;

/// The sums of this many channels stay in registers while a bin's pixels go by.
const CHANNEL_BLOCK: usize = 64;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("_contrib_ROIAlign", "The average of bilinear samples in each bin of each region.")
        .inputs(&["data", "rois"])
        .unlisted(&["layout"])
        .build(|align: Upright| check_scale(align.spatial_scale).map(|()| align));
    registry
        .declare(
            "_contrib_RROIAlign",
            "Like ROIAlign, for regions given by centre, size and angle in degrees.",
        )
        .inputs(&["data", "rois"])
        .build(|align: Rotated| check_scale(align.spatial_scale).map(|()| align));
}

attributes! {
    struct Upright {
        pooled_size: Dims<usize>,
        spatial_scale: f32,
        sample_ratio: i32 = "-1",
        position_sensitive: bool = "false",
        aligned: bool = "false",
        layout: Channels = "NCHW",
    }

    struct Rotated { pooled_size: Dims<usize>, spatial_scale: f32, sampling_ratio: i32 = "-1" }
}

/// One side of a region, cut into bins.
#[derive(Clone, Copy)]
struct Side<T> {
    start: T,
    bin_size: T,
    samples: usize,
}

impl<T: Real> Side<T> {
    fn new(start: T, length: T, bins: usize, sample_ratio: i32) -> Result<Self> {
        let bin_size = length / T::count(bins);
        Ok(Self { start, bin_size, samples: sample_count(sample_ratio, bin_size)? })
    }

    fn points(self, bin: usize) -> impl Iterator<Item = T> {
        let first = self.start + T::count(bin) * self.bin_size;
        (0..self.samples).map(move |sample| {
            first + (T::count(sample) + T::of(0.5)) * self.bin_size / T::count(self.samples)
        })
    }
}

/// The share that each pixel along one side has in each bin. Samples lie on a grid, so a pixel's weight in
/// the plane is the product of its two shares, and each pixel is read once however many samples touch it.
struct Shares<T> {
    weights: Block<T>,
    /// For each bin, the first pixel with a share and the one after the last.
    ranges: Block<[usize; 2]>,
    extent: usize,
}

impl<T: Real> Shares<T> {
    fn new(cpu: &Cpu, side: Side<T>, bins: usize, extent: usize) -> Result<Self> {
        let (mut weights, mut ranges) = (cpu.scratch(bins.saturating_mul(extent))?, cpu.scratch(bins)?);
        weights.fill(T::zero());
        for (bin, range) in ranges.iter_mut().enumerate() {
            let (mut first, mut end) = (extent, 0);
            for (pixel, weight) in side
                .points(bin)
                .filter_map(|point| Between::near(point, extent))
                .flat_map(|between| between.0)
            {
                weights[bin * extent + pixel] += weight / T::count(side.samples);
                (first, end) = (first.min(pixel), end.max(pixel + 1));
            }
            *range = [first.min(end), end];
        }
        Ok(Self { weights, ranges, extent })
    }
}

impl<T: Pod> Shares<T> {
    /// A bin's first pixel, and the shares from there on.
    #[inline(always)]
    fn of(&self, bin: usize) -> (usize, &[T]) {
        let [first, end] = self.ranges[bin];
        (first, &row(&self.weights, bin, self.extent)[first..end])
    }
}

/// One bin of an image that has its channels last.
struct Bin<'a, T> {
    image: &'a [T],
    width: usize,
    channels: usize,
    lines: (usize, &'a [T]),
    columns: (usize, &'a [T]),
}

impl<T: Real> Bin<'_, T> {
    #[inline(always)]
    fn average<const N: usize>(&self, first_channel: usize) -> [T; N] {
        let mut totals = [T::zero(); N];
        for (y, &line_share) in (self.lines.0..).zip(self.lines.1) {
            for (x, &column_share) in (self.columns.0..).zip(self.columns.1) {
                let pixel = &self.image[(y * self.width + x) * self.channels + first_channel..][..N];
                let weight = line_share * column_share;
                update(&mut totals, pixel, |total, value| total + weight * value);
            }
        }
        totals
    }

    /// Fills as much of `pixel`, from channel `first` on, as blocks of `N` can. It gives the next channel.
    #[inline(always)]
    fn fill<const N: usize>(&self, pixel: &mut [T], mut first: usize) -> usize {
        for block in pixel[first..].as_chunks_mut::<N>().0 {
            *block = self.average(first);
            first += N;
        }
        first
    }
}

impl Upright {
    fn shares<T: Real>(&self, cpu: &Cpu, corners: &[T], side: usize, extent: usize) -> Result<Shares<T>> {
        let shift = if self.aligned { T::of(0.5) } else { T::zero() };
        let [start, end] = [side, side + 2].map(|side| corners[side] * T::of(self.spatial_scale) - shift);
        let length = if self.aligned { end - start } else { (end - start).at_least(T::one()) };
        let bins = self.pooled_size[1 - side];
        Shares::new(cpu, Side::new(start, length, bins, self.sample_ratio)?, bins, extent)
    }

    /// Fills `bins`, with the channels last.
    fn align<T: Real>(
        &self,
        cpu: &Cpu,
        image: &[T],
        shape: Image,
        corners: &[T],
        bins: &mut [T],
    ) -> Result<()> {
        let ([_, height, width], across) = (shape.size, self.pooled_size[1]);
        let (lines, columns) = (self.shares(cpu, corners, 1, height)?, self.shares(cpu, corners, 0, width)?);
        let count = self.pooled_size[0] * across;
        let len = bins.len() / count;
        for_rows(
            cpu,
            bins,
            len,
            0,
            #[inline(always)]
            |index, pixel| {
                let bin = Bin {
                    image,
                    width,
                    channels: shape.channels,
                    lines: lines.of(index / across),
                    columns: columns.of(index % across),
                };
                if self.position_sensitive {
                    pixel
                        .iter_mut()
                        .enumerate()
                        .for_each(|(channel, slot)| [*slot] = bin.average(channel * count + index));
                } else {
                    let next = bin.fill::<CHANNEL_BLOCK>(pixel, 0);
                    let next = bin.fill::<8>(pixel, next);
                    bin.fill::<1>(pixel, next);
                }
            },
        );
        Ok(())
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (shape, result) = (self.layout.image(inputs[0].shape), self.layout.image(outputs[0].shape));
        let (data, len) =
            (self.layout.read_as(Channels::Last, cpu, inputs[0])?, result.channels * result.pixels());
        let (planes, serial) =
            (if self.layout == Channels::First { result.channels } else { 1 }, cpu.serial());
        try_for_rows(cpu, outputs[0].values, len, 8 * len, |index, bins| {
            let region = row(inputs[1].values, index, 5);
            let Some(image) = image_of(region, shape.batch)? else {
                bins.fill(T::zero());
                return Ok(());
            };
            let image = row(&data, image, shape.channels * shape.pixels());
            write_transposed(&serial, bins, planes, result.pixels(), |bins| {
                self.align(&serial, image, shape, &region[1..], bins)
            })
        })
    }
}

impl Operator for Upright {
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let size = pooled_size(&self.pooled_size)?;
        let planes = if self.position_sensitive { size[0] * size[1] } else { 1 };
        refine_regions(inputs, &mut outputs[0], self.layout, 5, size, |channels| {
            divide(channels, planes, "channels")
        })
    }
}

impl Rotated {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let [_, _, height, width] = dims(inputs[0].shape);
        pool_bins(cpu, inputs, &mut outputs[0], |_, region, image, [channel, y, x]| {
            let [center_x, center_y, across, down] =
                std::array::from_fn(|at| region[at] * T::of(self.spatial_scale));
            let side = |length: T, bins| {
                let length = length.at_least(T::one());
                Side::new(-length.half(), length, bins, self.sampling_ratio)
            };
            let (lines, columns) = (side(down, self.pooled_size[0])?, side(across, self.pooled_size[1])?);
            let (plane, (sin, cos)) = (row(image, channel, height * width), region[4].to_radians().sin_cos());
            let sample = |dy: T, dx: T| {
                let (y, x) = (dy * cos - dx * sin + center_y, dx * cos + dy * sin + center_x);
                interpolate(plane, width, Between::near(y, height), Between::near(x, width))
            };
            let total: T =
                lines.points(y).flat_map(|dy| columns.points(x).map(move |dx| sample(dy, dx))).sum();
            Ok(total / T::count(lines.samples * columns.samples))
        })
    }
}

impl Operator for Rotated {
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        refine_regions(inputs, &mut outputs[0], Channels::First, 6, pooled_size(&self.pooled_size)?, Ok)
    }
}
