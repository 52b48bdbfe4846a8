//! Convolutions in which each channel has one filter of its own.

use super::finish::Output;
use super::kernel::{COLUMNS, ROWS, Sums};
use super::{Filters, Images, leading};
use crate::Result;
use crate::cpu::tasks::{runs, volume};
use crate::cpu::window::Axis;
use crate::cpu::{ConvGeometry, Cpu, vectorize};
use crate::memory::Block;

/// The channels that are summed together, in registers.
const BLOCK: usize = 32;
const PIXELS_PER_TASK: usize = 16 * ROWS;

pub(super) struct Depthwise {
    /// For each block of channels and each tap, the weights less their zero points.
    weights: Block<[i16; BLOCK]>,
}

impl Depthwise {
    pub fn pack(geometry: ConvGeometry, filters: Filters<'_>) -> Result<Self> {
        let (channels, taps) = (geometry.out_channels, geometry.window.taps());
        let mut weights = Block::<[i16; BLOCK]>::zeroed(channels.div_ceil(BLOCK) * taps)?;
        let [filter_stride, tap_stride] = filters.strides(channels);
        for channel in 0..channels {
            for tap in 0..taps {
                let steps =
                    filters.coding(channel).steps(filters.bytes[channel * filter_stride + tap * tap_stride]);
                weights[channel / BLOCK * taps + tap][channel % BLOCK] = steps as i16;
            }
        }
        Ok(Self { weights })
    }

    pub fn convolve(&self, cpu: &Cpu, geometry: ConvGeometry, input: Images<'_>, output: &Output<'_>) {
        let (channels, taps, result) =
            (geometry.out_channels, geometry.window.taps(), geometry.output(input.extent));
        let (axes, pixels) = (geometry.window.axes(input.extent, result), result.pixels());
        let (strips, threads) =
            (channels.div_ceil(COLUMNS), cpu.threads_for(volume([pixels, channels, taps])));
        cpu.for_each_on(threads, pixels.div_ceil(PIXELS_PER_TASK) * strips, &|task| {
            let (first_pixel, first_channel) = (task / strips * PIXELS_PER_TASK, task % strips * COLUMNS);
            let own = first_channel..channels.min(first_channel + COLUMNS);
            let weights = &self.weights[own.start / BLOCK * taps..own.end.div_ceil(BLOCK) * taps];
            let job = Job { input, axes, channels, first_channel, weights };
            let (columns, mut sums) = (output.columns(own, 0, &[]), Sums([[0; COLUMNS]; ROWS]));
            for tile in runs(PIXELS_PER_TASK.min(pixels - first_pixel), ROWS) {
                let pixels = first_pixel + tile.start..first_pixel + tile.end;
                vectorize(
                    cpu,
                    #[inline(always)]
                    || job.sum(pixels.start, &mut sums.0[..tile.len()]),
                );
                // SAFETY: no other task has these pixels and channels.
                unsafe { output.store(&sums, pixels, &columns) };
            }
        });
    }
}

struct Job<'a> {
    input: Images<'a>,
    axes: [Axis; 2],
    channels: usize,
    first_channel: usize,
    weights: &'a [[i16; BLOCK]],
}

impl Job<'_> {
    #[inline(always)]
    fn sum(&self, first_pixel: usize, sums: &mut [[i32; COLUMNS]]) {
        let ([down, across], coding) = (self.axes, self.input.coding);
        let (flip, taps) = (coding.flip_to(false), down.kernel * across.kernel);
        let zero = i16::from(coding.zero ^ flip);
        let line = first_pixel / across.output;
        let (mut image, mut y, mut x) = (line / down.output, line % down.output, first_pixel % across.output);
        for sums in sums {
            let (rows, columns) = (down.taps_inside(y), across.taps_inside(x));
            for (block, weights) in self.weights.chunks_exact(taps).enumerate() {
                let mut totals = [0_i32; BLOCK];
                for tap_y in rows.clone() {
                    let line = (image * down.input + down.source(y, tap_y)) * across.input;
                    for tap_x in columns.clone() {
                        let source = (line + across.source(x, tap_x)) * self.channels + self.first_channel;
                        // Bytes past the last channel meet weights of 0.
                        let bytes = leading::<BLOCK>(&self.input.bytes[source + block * BLOCK..]);
                        let weights = &weights[tap_y * across.kernel + tap_x];
                        for lane in 0..BLOCK {
                            let steps = i16::from(bytes[lane] ^ flip) - zero;
                            totals[lane] =
                                totals[lane].wrapping_add(i32::from(steps) * i32::from(weights[lane]));
                        }
                    }
                }
                sums.as_chunks_mut().0[block] = totals;
            }
            x += 1;
            if x == across.output {
                (x, y) = (0, y + 1);
                if y == down.output {
                    (y, image) = (0, image + 1);
                }
            }
        }
    }
}
