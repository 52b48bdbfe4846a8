//! Convolution in which each channel has a filter of its own.

use std::ops::Range;

use smallvec::SmallVec;

use super::Job;
use crate::Result;
use crate::cpu::Cpu;
use crate::cpu::gemm::panels::{Panels, vector_offset};
use crate::cpu::simd::{LINE, TILE_ROWS, Vector, kernel, with_tile};
use crate::cpu::tail::{Place, Sink, Sums};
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
        Self { weights, axes, interior: axes[1].interior() }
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
