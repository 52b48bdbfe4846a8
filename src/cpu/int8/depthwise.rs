//! Convolutions in which each channel has one filter of its own.

use super::finish::Output;
use super::kernel::{COLUMNS, ROWS, Sums};
use super::{Filters, Images, leading};
use crate::Result;
use crate::cpu::tasks::{runs, volume};
use crate::cpu::window::Axis;
use crate::cpu::{ConvGeometry, Cpu};
use crate::memory::Block;

/// The channels that are summed together, in registers.
const BLOCK: usize = 32;
const PIXELS_PER_TASK: usize = 16 * ROWS;

/// Each channel's weights for two taps, less their zero point.
type Pairs = [[i16; 2]; BLOCK];
/// A tap's distance from the first: down, across and in bytes.
type Tap = [usize; 3];

pub(super) struct Depthwise {
    /// For each block of channels. Zeros fill the last block and the last pair.
    weights: Block<Pairs>,
    /// Of each channel's weights.
    sums: Block<i32>,
}

impl Depthwise {
    pub fn pack(geometry: ConvGeometry, filters: Filters<'_>) -> Result<Self> {
        let (channels, taps) = (geometry.out_channels, geometry.window.taps());
        let mut weights = Block::<Pairs>::zeroed(channels.div_ceil(BLOCK) * taps.div_ceil(2))?;
        let (mut sums, [filter_stride, tap_stride]) =
            (Block::<i32>::zeroed(channels)?, filters.strides(channels));
        for channel in 0..channels {
            for tap in 0..taps {
                let steps =
                    filters.coding(channel).steps(filters.bytes[channel * filter_stride + tap * tap_stride]);
                weights[channel / BLOCK * taps.div_ceil(2) + tap / 2][channel % BLOCK][tap % 2] =
                    steps as i16;
                sums[channel] = sums[channel].wrapping_add(steps);
            }
        }
        Ok(Self { weights, sums })
    }

    pub fn convolve(
        &self,
        cpu: &Cpu,
        geometry: ConvGeometry,
        input: Images<'_>,
        output: &Output<'_>,
    ) -> Result<()> {
        let (channels, count, result) =
            (geometry.out_channels, geometry.window.taps(), geometry.output(input.extent));
        let (axes @ [down, across], pixels, pairs) =
            (geometry.window.axes(input.extent, result), result.pixels(), count.div_ceil(2));
        let mut taps = cpu.scratch::<[Tap; 2]>(pairs)?;
        for (index, tap) in taps.as_flattened_mut().iter_mut().enumerate() {
            let (y, x) =
                (index % count / across.kernel * down.dilation, index % across.kernel * across.dilation);
            *tap = [y, x, y.wrapping_mul(across.input).wrapping_add(x).wrapping_mul(channels)];
        }
        let (strips, threads) =
            (channels.div_ceil(COLUMNS), cpu.threads_for(volume([pixels, channels, count])));
        cpu.for_each_on(threads, pixels.div_ceil(PIXELS_PER_TASK) * strips, &|task| {
            let (first_pixel, first_channel) = (task / strips * PIXELS_PER_TASK, task % strips * COLUMNS);
            let own = first_channel..channels.min(first_channel + COLUMNS);
            let weights = &self.weights[own.start / BLOCK * pairs..own.end.div_ceil(BLOCK) * pairs];
            let job = Job { input, axes, channels, first_channel, weights, taps: &taps };
            let excess = input.coding.zero ^ input.coding.flip_to(false);
            let columns = output.columns(own, excess.into(), &self.sums[first_channel..]);
            let mut sums = Sums([[0; COLUMNS]; ROWS]);
            for tile in runs(PIXELS_PER_TASK.min(pixels - first_pixel), ROWS) {
                let (pixels, rows) =
                    (first_pixel + tile.start..first_pixel + tile.end, &mut sums.0[..tile.len()]);
                match cpu.isa() {
                    #[cfg(target_arch = "x86_64")]
                    // SAFETY: the processor has the instruction set, which includes AVX2.
                    crate::cpu::Isa::Avx2 | crate::cpu::Isa::Avx512 => unsafe {
                        avx2::sum(&job, pixels.start, rows)
                    },
                    _ => job.sum(pixels.start, rows, add_pair),
                }
                // SAFETY: no other task has these pixels and channels.
                unsafe { output.store(&sums, pixels, &columns) };
            }
        });
        Ok(())
    }
}

struct Job<'a> {
    input: Images<'a>,
    axes: [Axis; 2],
    channels: usize,
    first_channel: usize,
    weights: &'a [Pairs],
    taps: &'a [[Tap; 2]],
}

impl Job<'_> {
    /// The sums are of the data as unsigned bytes, with its zero point left in.
    #[inline(always)]
    fn sum(
        &self,
        first_pixel: usize,
        sums: &mut [[i32; COLUMNS]],
        add_pair: impl Fn([i32; BLOCK], [&[u8; BLOCK]; 2], u8, &Pairs) -> [i32; BLOCK],
    ) {
        let ([down, across], Images { bytes, coding, .. }) = (self.axes, self.input);
        let (flip, padding, pairs) = (coding.flip_to(false), [coding.zero; BLOCK], self.taps.len());
        let (line, reach) =
            (first_pixel / across.output, self.taps.as_flattened()[down.kernel * across.kernel - 1]);
        let (mut image, mut y, mut x) = (line / down.output, line % down.output, first_pixel % across.output);
        for sums in sums {
            let (top, left) = (down.source(y, 0), across.source(x, 0));
            let is_inside =
                |&[y, x, _]: &Tap| top.wrapping_add(y) < down.input && left.wrapping_add(x) < across.input;
            let corner = (image * down.input).wrapping_add(top).wrapping_mul(across.input).wrapping_add(left);
            let is_whole = is_inside(&[0; 3]) && is_inside(&reach);
            for (block, sums) in sums.as_chunks_mut().0.iter_mut().enumerate() {
                let Some(weights) = self.weights.get(block * pairs..(block + 1) * pairs) else { break };
                let start =
                    corner.wrapping_mul(self.channels).wrapping_add(self.first_channel + block * BLOCK);
                let mut totals = [0; BLOCK];
                // Bytes past the last channel meet weights of 0.
                if is_whole && start + reach[2] + BLOCK <= bytes.len() {
                    for (taps, weights) in self.taps.iter().zip(weights) {
                        // SAFETY: no tap lies beyond `reach`.
                        let block = |tap: &Tap| unsafe { &*bytes.as_ptr().add(start + tap[2]).cast() };
                        totals = add_pair(totals, [block(&taps[0]), block(&taps[1])], flip, weights);
                    }
                } else {
                    for (taps, weights) in self.taps.iter().zip(weights) {
                        let mut blocks = [padding; 2];
                        for side in 0..2 {
                            if is_inside(&taps[side]) {
                                blocks[side] = leading(&bytes[start.wrapping_add(taps[side][2])..]);
                            }
                        }
                        totals = add_pair(totals, [&blocks[0], &blocks[1]], flip, weights);
                    }
                }
                *sums = totals;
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

#[inline(always)]
fn add_pair(mut totals: [i32; BLOCK], blocks: [&[u8; BLOCK]; 2], flip: u8, weights: &Pairs) -> [i32; BLOCK] {
    for lane in 0..BLOCK {
        let product = |side: usize| i32::from(blocks[side][lane] ^ flip) * i32::from(weights[lane][side]);
        totals[lane] = totals[lane].wrapping_add(product(0) + product(1));
    }
    totals
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{BLOCK, COLUMNS, Job, Pairs};

    #[target_feature(enable = "avx2")]
    pub(super) fn sum(job: &Job<'_>, first_pixel: usize, sums: &mut [[i32; COLUMNS]]) {
        job.sum(first_pixel, sums, |totals, blocks, flip, weights| add_pair(totals, blocks, flip, weights));
    }

    #[target_feature(enable = "avx2")]
    #[inline]
    fn add_pair(totals: [i32; BLOCK], blocks: [&[u8; BLOCK]; 2], flip: u8, weights: &Pairs) -> [i32; BLOCK] {
        let (mut totals, weights): ([__m256i; 4], [__m256i; 4]) = (cast(totals), cast(*weights));
        let (first, second): ([__m128i; 2], [__m128i; 2]) = (cast(*blocks[0]), cast(*blocks[1]));
        let flip = _mm_set1_epi8(flip.cast_signed());
        for half in 0..2 {
            let (first, second) = (_mm_xor_si128(first[half], flip), _mm_xor_si128(second[half], flip));
            let pairs = [_mm_unpacklo_epi8(first, second), _mm_unpackhi_epi8(first, second)];
            for at in [2 * half, 2 * half + 1] {
                totals[at] = _mm256_add_epi32(
                    totals[at],
                    _mm256_madd_epi16(_mm256_cvtepu8_epi16(pairs[at % 2]), weights[at]),
                );
            }
        }
        cast(totals)
    }
}
