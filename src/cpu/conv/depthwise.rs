//! Convolution in which each channel has a filter of its own.

use std::ops::Range;

use smallvec::SmallVec;

use super::Job;
use crate::Result;
use crate::cpu::Cpu;
use crate::cpu::gemm::panels::{Panels, vector_offset};
use crate::cpu::simd::{LINE, TILE_ROWS, Vector, kernel, unrolled, with_tile};
use crate::cpu::tail::{Clamp, Place, Sink, Sums};
use crate::cpu::tasks::{STREAM_CHUNK, parts, volume};
use crate::cpu::window::Axis;

pub(super) fn run<V: Vector>(cpu: &Cpu, job: &Job) -> Result<()> {
    let (multiplier, channels) = (job.geometry.group_outputs(), job.geometry.out_channels);
    let mut repeated;
    let mut input = job.input;
    if multiplier > 1 {
        repeated = cpu.scratch(volume([input.len(), multiplier]))?;
        cpu.for_chunks(&mut repeated, STREAM_CHUNK * multiplier, |task, chunk| {
            for (copies, &value) in chunk.chunks_exact_mut(multiplier).zip(&input[task * STREAM_CHUNK..]) {
                copies.fill(value);
            }
        });
        input = &repeated;
    }
    let [down, across] = job.axes;
    let filter = RowFilter::new(job.weights, job.axes);
    let threads = cpu.threads_for(volume([job.output_pixels(), job.weights.shape.floats(), 4]));
    cpu.for_each_on(threads, job.batch * down.output, &|row| {
        let source =
            |y: usize| input[(row / down.output * down.input + y) * across.input * channels..].as_ptr();
        // SAFETY: these are whole rows of the input, and each task writes its own row of the output.
        unsafe { filter.run::<V>(row % down.output, &source, &job.sink, row * across.output * channels) };
    });
    Ok(())
}

/// Computes one row of output at a time.
pub(super) struct RowFilter<'a> {
    weights: &'a Panels,
    axes: [Axis; 2],
    interior: Range<usize>,
    /// Whether [`slide`] handles this window.
    slides: bool,
}

/// Neighbouring pixels whose windows have the same taps inside the input.
struct Span<'a> {
    /// The input rows under the window.
    rows: &'a [*const f32],
    /// Floats from the start of a row to the first tap, from one tap to the next, and between the pixels.
    start: usize,
    tap_stride: usize,
    pixel_stride: usize,
    taps: usize,
    /// The weights of the first tap, and the floats to those of the next row.
    weights: *const f32,
    weights_stride: usize,
    panel_stride: usize,
    sink: &'a Sink<'a>,
    offset: usize,
    channels: usize,
}

impl<'a> RowFilter<'a> {
    pub fn new(weights: &'a Panels, axes: [Axis; 2]) -> Self {
        let [down, across] = axes;
        // Sliding walks down four rows at a pixel's stride, whose lines must fit the cache sets that it
        // reaches.
        let sets = 64 >> weights.shape.columns.div_ceil(LINE).trailing_zeros().min(6);
        let slides = 4 * across.input <= 8 * sets
            && (down.kernel, across.kernel, across.dilation) == (3, 3, 1)
            && across.stride <= 2
            && (-1..=0).contains(&across.origin)
            && across.source(across.output - 1, 1) < across.input;
        Self { weights, axes, interior: across.interior(), slides }
    }

    /// Writes output row `y` to `offset` in the sink.
    ///
    /// # Safety
    /// `source` gives the address of a whole input row, and this thread owns that row of the sink.
    pub unsafe fn run<V: Vector>(
        &self,
        y: usize,
        source: &dyn Fn(usize) -> *const f32,
        sink: &Sink,
        offset: usize,
    ) {
        let ([down, across], channels) = (self.axes, self.weights.shape.columns);
        if let Some(clamp) = sink.clamp().filter(|_| self.slides && channels.is_multiple_of(V::LANES)) {
            let rows =
                [0, 1, 2].map(|tap| Some(down.source(y, tap)).filter(|&row| row < down.input).map(source));
            let slide = if across.stride == 1 { Self::slide::<V, 1> } else { Self::slide::<V, 2> };
            // SAFETY: the caller's contract, and the tests above.
            return unsafe { slide(self, rows, sink, clamp, offset) };
        }
        let taps_down = down.taps_inside(y);
        let rows: SmallVec<[_; 16]> = taps_down.clone().map(|tap| source(down.source(y, tap))).collect();
        let compute = |pixels: Range<usize>, taps: Range<usize>| {
            let span = Span {
                rows: &rows,
                start: across.source(pixels.start, taps.start).wrapping_mul(channels),
                tap_stride: across.dilation * channels,
                pixel_stride: across.stride * channels,
                taps: taps.len(),
                weights: self
                    .weights
                    .column(0, 0)
                    .wrapping_add((taps_down.start * across.kernel + taps.start) * LINE),
                weights_stride: across.kernel * LINE,
                panel_stride: self.weights.stride(),
                sink,
                offset: offset + pixels.start * channels,
                channels,
            };
            // SAFETY: the caller's contract; the span holds only taps inside the input.
            unsafe { with_tile!(filter::<V, 2>[pixels.len()](&span)) };
        };
        let Range { start, end } = self.interior;
        for x in 0..start {
            compute(x..x + 1, across.taps_inside(x));
        }
        for pixels in parts(end - start, (end - start).div_ceil(TILE_ROWS)) {
            compute(start + pixels.start..start + pixels.end, 0..across.kernel);
        }
        for x in end..across.output {
            compute(x..x + 1, across.taps_inside(x));
        }
    }

    /// The 3x3 case. A vector's nine weights stay in registers for the whole row, and each input is read
    /// once.
    ///
    /// # Safety
    /// As for [`RowFilter::run`]; `slides` holds, and the channels are whole vectors.
    unsafe fn slide<V: Vector, const STRIDE: usize>(
        &self,
        rows: [Option<*const f32>; 3],
        sink: &Sink,
        clamp: Clamp,
        offset: usize,
    ) {
        static PADDING: [f32; LINE] = [0.0; LINE];
        let (across, channels) = (self.axes[1], self.weights.shape.columns);
        let steps = rows.map(|row| if row.is_some() { channels } else { 0 });
        let overhangs = across.source(across.output - 1, 2) >= across.input;
        // SAFETY: columns are read up to the last tap inside the input, and one output is written for each
        // pixel.
        kernel!(V, unsafe {
            for channel in (0..channels).step_by(V::LANES) {
                let (mut weights, mut sources) = ([[V::zero(); 3]; 3], [PADDING.as_ptr(); 3]);
                for y in 0..3 {
                    for x in 0..3 {
                        weights[y][x] = V::load(self.weights.column(0, channel).add((3 * y + x) * LINE));
                    }
                    sources[y] = rows[y].map_or(sources[y], |row| row.add(channel).wrapping_sub(channels));
                }
                // Reads the next column, and adds it to each sum as the given tap.
                macro_rules! next_column {
                    ($($sum:ident as $tap:literal),*) => {
                        unrolled!(for y in [0, 1, 2] {
                            sources[y] = sources[y].wrapping_add(steps[y]);
                            let value = V::load(sources[y]);
                            $($sum = value.mul_add(weights[y][$tap], $sum);)*
                        })
                    };
                }
                let [[bias]] =
                    sink.start::<V, 1, 1>(Place { offset, stride: channels, channel, width: V::LANES });
                let (mut current, mut following, mut target) = (bias, bias, offset + channel);
                if across.origin == 0 {
                    next_column!(current as 0);
                }
                if STRIDE == 1 {
                    next_column!(current as 1, following as 0);
                }
                for _ in 0..across.output - usize::from(overhangs) {
                    let mut newest = bias;
                    if STRIDE == 1 {
                        next_column!(current as 2, following as 1, newest as 0);
                    } else {
                        next_column!(current as 1);
                        next_column!(current as 2, following as 0);
                    }
                    clamp.finish(current, target);
                    (current, following, target) = (following, newest, target + channels);
                }
                if overhangs {
                    if STRIDE == 2 {
                        next_column!(current as 1);
                    }
                    clamp.finish(current, target);
                }
            }
        });
    }
}

/// Computes all channels of `R` pixels, `N` vectors at a time.
///
/// # Safety
/// The span describes `R` pixels whose taps are readable and whose outputs are this thread's.
unsafe fn filter<V: Vector, const R: usize, const N: usize>(span: &Span) {
    let whole = span.channels - span.channels % (N * V::LANES);
    // SAFETY: the caller's contract.
    kernel!(V, unsafe {
        for channel in (0..whole).step_by(N * V::LANES) {
            tile::<V, R, N>(span, channel, N * V::LANES);
        }
        for channel in (whole..span.channels).step_by(V::LANES) {
            tile::<V, R, 1>(span, channel, V::LANES.min(span.channels - channel));
        }
    });
}

/// # Safety
/// As for [`filter`], and the `width` channels from `channel` exist.
#[inline(always)]
unsafe fn tile<V: Vector, const R: usize, const N: usize>(span: &Span, channel: usize, width: usize) {
    let place = Place { offset: span.offset + channel, stride: span.channels, channel, width };
    let mut weights = span.weights.wrapping_add(channel / LINE * span.panel_stride + channel % LINE);
    // SAFETY: the caller's contract.
    unsafe {
        let mut sums: Sums<V, R, N> = span.sink.start(place);
        for row in span.rows {
            let mut source = row.wrapping_add(span.start).wrapping_add(channel);
            for tap in 0..span.taps {
                for n in 0..N {
                    let weight = V::load(weights.add(tap * LINE + vector_offset::<V>(n, span.panel_stride)));
                    for r in 0..R {
                        let value = V::load_up_to(source.add(r * span.pixel_stride + n * V::LANES), width);
                        sums[r][n] = value.mul_add(weight, sums[r][n]);
                    }
                }
                source = source.wrapping_add(span.tap_stride);
            }
            weights = weights.wrapping_add(span.weights_stride);
        }
        span.sink.finish(sums, place);
    }
}
