//! Averaging bilinear samples over the bins of regions of interest. A region is a row: an image's index, and then a box.

use bytemuck::Pod;

use super::bilinear::Between;
use crate::memory::Block;
use crate::ops::prelude::*;

/// The sums of this many channels stay in registers while a bin's pixels go by.
const CHANNEL_BLOCK: usize = 64;
/// The most samples along one side of a bin. It bounds the time that an absurd region can take.
const MAX_SAMPLES: usize = 1 << 12;

/// The inputs are images and regions, whose boxes are left, top, right and bottom.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RoiAlign {
    /// The bins down and across.
    pub size: [usize; 2],
    /// What a box is multiplied by to give pixels.
    pub scale: f32,
    /// The samples along one side of a bin, if that is positive. Otherwise there is one for each pixel.
    pub samples: i32,
    /// Whether whole coordinates are the edges of pixels. Otherwise they are centres, and a box spans at least a pixel.
    pub is_aligned: bool,
    /// Whether each bin reads channels of its own.
    pub is_position_sensitive: bool,
    pub layout: Channels,
}

/// The samples along one side of a bin: `requested` if that is positive, otherwise one for each pixel.
pub(crate) fn sample_count<T: Real>(requested: i32, bin: T) -> Result<usize> {
    let count = if requested > 0 { T::of(requested) } else { bin.ceil().at_least(T::zero()) };
    count.index_below(MAX_SAMPLES + 1, "the number of samples across a bin")
}

/// The image that a region lies in. A negative index marks a region that is only padding.
pub(crate) fn image_of<T: Real>(region: &[T], batch: usize) -> Result<Option<usize>> {
    (region[0] > -T::one()).then(|| region[0].index_below(batch, "a region's image")).transpose()
}

/// The rule for data, regions of `columns` values, and an output whose channels follow from the data's.
pub(crate) fn refine_regions(
    inputs: &mut [PartialShape],
    output: &mut PartialShape,
    layout: Channels,
    columns: usize,
    size: [usize; 2],
    channels: impl Fn(Extent) -> Result<Extent>,
) -> Result<()> {
    let channels = channels(layout.read(&inputs[0], "data", 2)?.channels)?;
    inputs[1].constrain("rois", [output.extent(0), Some(columns)])?;
    let result =
        PartialImage { batch: inputs[1].extent(0), channels, size: size.into_iter().map(Some).collect() };
    layout.constrain(output, "output", &result)
}

/// One side of a region, cut into bins.
#[derive(Clone, Copy)]
pub(crate) struct Side<T> {
    start: T,
    bin_size: T,
    pub samples: usize,
}

impl<T: Real> Side<T> {
    pub fn new(start: T, length: T, bins: usize, sample_ratio: i32) -> Result<Self> {
        let bin_size = length / T::count(bins);
        Ok(Self { start, bin_size, samples: sample_count(sample_ratio, bin_size)? })
    }

    pub fn points(self, bin: usize) -> impl Iterator<Item = T> {
        let first = self.start + T::count(bin) * self.bin_size;
        (0..self.samples).map(move |sample| {
            first + (T::count(sample) + T::of(0.5)) * self.bin_size / T::count(self.samples)
        })
    }
}

/// The share that each pixel along one side has in each bin. Samples lie on a grid, so a pixel's weight in
/// the plane is the product of its two shares, and each pixel is read once however many samples touch it.
pub(super) struct Shares<T> {
    weights: Block<T>,
    /// For each bin, the first pixel with a share and the one after the last.
    ranges: Block<[usize; 2]>,
    extent: usize,
}

impl<T: Real> Shares<T> {
    pub fn new(cpu: &Cpu, side: Side<T>, bins: usize, extent: usize) -> Result<Self> {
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
    pub fn of(&self, bin: usize) -> (usize, &[T]) {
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

impl RoiAlign {
    /// The width (0) or the height (1) of a box.
    pub(crate) fn side<T: Real>(&self, corners: &[T], side: usize) -> Result<Side<T>> {
        let shift = if self.is_aligned { T::of(0.5) } else { T::zero() };
        let [start, end] = [side, side + 2].map(|side| corners[side] * T::of(self.scale) - shift);
        let length = if self.is_aligned { end - start } else { (end - start).at_least(T::one()) };
        Side::new(start, length, self.size[1 - side], self.samples)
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
        let ([_, height, width], across) = (shape.size, self.size[1]);
        let (lines, columns) = (
            Shares::new(cpu, self.side(corners, 1)?, self.size[0], height)?,
            Shares::new(cpu, self.side(corners, 0)?, across, width)?,
        );
        let count = self.size[0] * across;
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
                if self.is_position_sensitive {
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

impl Operator for RoiAlign {
    core_operator!();
    differentiable!(by 0);
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let size = self.size;
        let planes = if self.is_position_sensitive { size[0].saturating_mul(size[1]) } else { 1 };
        refine_regions(inputs, &mut outputs[0], self.layout, 5, size, |channels| {
            divide(channels, planes, "channels")
        })
    }

    fn channels_last(&self, _: usize) -> Option<Twin> {
        Twin::of(Self { layout: self.layout.moved()?, ..*self }, 1)
    }
}
