//! Two-dimensional pooling on NHWC.

use super::simd::{Vector, dispatch, kernel};
use super::tasks::{STREAM_CHUNK, volume};
use super::window::Axis;
use super::{Cpu, Extent, Window};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Pooling {
    /// Skips NaN. A window wholly outside the input gives `f32::MIN`.
    Max,
    Sum,
    /// Divides by the taps inside the input or, with `count_padding`, inside the padded input.
    Average {
        count_padding: bool,
    },
}

/// Pools `input` to `output_size`, whose last windows may stick out past the padding.
#[allow(clippy::too_many_arguments)]
pub fn pool(
    cpu: &Cpu,
    pooling: Pooling,
    window: Window,
    input: &[f32],
    extent: Extent,
    channels: usize,
    output_size: [usize; 2],
    output: &mut [f32],
) {
    let pooled = extent.resized(output_size);
    assert_eq!((input.len(), output.len()), (extent.floats(channels), pooled.floats(channels)));
    if output.is_empty() {
        return;
    }
    window.assert_valid();
    assert_eq!(window.dilation, [1, 1]);
    let job =
        Job { pooling, axes: window.axes(extent, pooled), padded: window.padded(extent), input, channels };
    let pixels_per_task = (8 * STREAM_CHUNK).div_ceil(volume([window.taps(), channels]));
    dispatch!(cpu, V => cpu.for_chunks(output, pixels_per_task * channels, |task, chunk| match pooling {
        Pooling::Max => job.pixels::<V, true>(task * pixels_per_task, chunk),
        _ => job.pixels::<V, false>(task * pixels_per_task, chunk),
    }));
}

struct Job<'a> {
    pooling: Pooling,
    axes: [Axis; 2],
    padded: [usize; 2],
    input: &'a [f32],
    channels: usize,
}

impl Job<'_> {
    fn pixels<V: Vector, const MAX: bool>(&self, first: usize, output: &mut [f32]) {
        let [down, across] = self.axes;
        let (mut image, mut y, mut x) =
            (first / across.output / down.output, first / across.output % down.output, first % across.output);
        kernel!(
            V,
            for pixel in output.chunks_exact_mut(self.channels) {
                let (rows, columns) = (down.taps_inside(y), across.taps_inside(x));
                let size = [rows.len(), columns.len()];
                let corner = (image * down.input)
                    .wrapping_add(down.source(y, rows.start))
                    .wrapping_mul(across.input)
                    .wrapping_add(across.source(x, columns.start));
                let mut source = self.input.as_ptr().wrapping_add(corner.wrapping_mul(self.channels));
                let padded_taps = |axis: usize, at: usize| {
                    let Axis { kernel, stride, .. } = self.axes[axis];
                    kernel.min(self.padded[axis].saturating_sub(at * stride))
                };
                let scale = V::splat(match self.pooling {
                    Pooling::Average { count_padding: true } => {
                        1.0 / (padded_taps(0, y) * padded_taps(1, x)) as f32
                    }
                    Pooling::Average { count_padding: false } => 1.0 / (size[0] * size[1]) as f32,
                    _ => 1.0,
                });
                let mut wide = pixel.chunks_exact_mut(4 * V::LANES);
                for target in &mut wide {
                    // SAFETY: `source` is at these channels of the first tap, and `size` counts taps inside.
                    unsafe { self.reduce::<V, MAX, 4>(source, size, scale, target) };
                    source = source.wrapping_add(target.len());
                }
                for target in wide.into_remainder().chunks_mut(V::LANES) {
                    // SAFETY: as above.
                    unsafe { self.reduce::<V, MAX, 1>(source, size, scale, target) };
                    source = source.wrapping_add(target.len());
                }
                x += 1;
                if x == across.output {
                    (x, y) = (0, y + 1);
                }
                if y == down.output {
                    (y, image) = (0, image + 1);
                }
            }
        );
    }

    /// # Safety
    /// `target.len()` channels are readable in `size` input pixels from `source`.
    #[inline(always)]
    unsafe fn reduce<V: Vector, const MAX: bool, const N: usize>(
        &self,
        source: *const f32,
        size: [usize; 2],
        scale: V,
        target: &mut [f32],
    ) {
        let lanes = if N == 1 { target.len() } else { V::LANES };
        let mut results = [V::splat(if MAX { f32::MIN } else { 0.0 }); N];
        for row in 0..size[0] {
            // Summing by rows keeps the rounding error of a global pool small.
            let mut partial = if MAX { results } else { [V::zero(); N] };
            for column in 0..size[1] {
                let tap = (row * self.axes[1].input + column) * self.channels;
                for n in 0..N {
                    // SAFETY: the caller's contract.
                    let value = unsafe { V::load_up_to(source.add(tap + n * V::LANES), lanes) };
                    partial[n] = if MAX { value.max(partial[n]) } else { value + partial[n] };
                }
            }
            for n in 0..N {
                results[n] = if MAX { partial[n] } else { results[n] + partial[n] };
            }
        }
        for n in 0..N {
            (if MAX { results[n] } else { results[n] * scale }).write(&mut target[n * V::LANES..][..lanes]);
        }
    }
}
