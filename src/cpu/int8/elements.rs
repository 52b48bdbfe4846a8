//! What lies between layers, from bytes to bytes: functions, sums, products and pooling.

use super::{Grid, Images, leading, store_leading};
use crate::cpu::tasks::{STREAM_CHUNK, volume};
use crate::cpu::window::Axis;
use crate::cpu::{Cpu, Pooling, Window, vectorize};

/// The bytes that are computed together, in registers.
const BLOCK: usize = 32;

/// Any function of a byte.
pub type Table = [u8; 256];

pub fn look_up(table: &Table, input: &[u8], output: &mut [u8]) {
    assert_eq!(input.len(), output.len());
    output.iter_mut().zip(input).for_each(|(slot, &byte)| *slot = table[usize::from(byte)]);
}

/// The sum or the product of the floats that two bytes stand for, rounded to a third grid.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Combination {
    is_product: bool,
    operands: [Grid; 2],
    factors: [f32; 2],
    result: Grid,
}

impl Combination {
    pub fn sum(operands: [Grid; 2], result: Grid) -> Self {
        Self { is_product: false, operands, factors: operands.map(|grid| grid.scale / result.scale), result }
    }

    pub fn product(operands: [Grid; 2], result: Grid) -> Self {
        let factor = operands[0].scale * operands[1].scale / result.scale;
        Self { is_product: true, operands, factors: [factor; 2], result }
    }

    /// The sum, of which the left term is given in multiples of its scale.
    #[inline(always)]
    pub(super) fn add(&self, left: f32, right: u8) -> u32 {
        self.result
            .wide_byte(left * self.factors[0] + self.operands[1].coding.steps(right) as f32 * self.factors[1])
    }

    /// On the calling thread. An operand is as long as the output, or one byte.
    pub fn run(self, cpu: &Cpu, operands: [&[u8]; 2], output: &mut [u8]) {
        assert!(operands.iter().all(|operand| [1, output.len()].contains(&operand.len())));
        let [left_coding, right_coding] = self.operands.map(|grid| grid.coding);
        vectorize(
            cpu,
            #[inline(always)]
            move || {
                for (index, target) in output.chunks_mut(BLOCK).enumerate() {
                    let (left, right, mut bytes) =
                        (block(operands[0], index), block(operands[1], index), [0; BLOCK]);
                    if self.is_product {
                        for lane in 0..BLOCK {
                            let product =
                                left_coding.steps(left[lane]) as f32 * right_coding.steps(right[lane]) as f32;
                            bytes[lane] = self.result.byte(product * self.factors[0]);
                        }
                    } else {
                        for lane in 0..BLOCK {
                            bytes[lane] = self.add(left_coding.steps(left[lane]) as f32, right[lane]) as u8;
                        }
                    }
                    store_leading(bytes, target);
                }
            },
        );
    }
}

#[inline(always)]
fn block(operand: &[u8], index: usize) -> [u8; BLOCK] {
    if let &[only] = operand { [only; BLOCK] } else { leading(&operand[index * BLOCK..]) }
}

/// Pools `input` to `output_size`. A maximum keeps its byte; a sum or an average goes from one grid to the other.
pub fn pool(
    cpu: &Cpu,
    (pooling, window): (Pooling, Window),
    input: Images<'_>,
    grids: [Grid; 2],
    output_size: [usize; 2],
    output: &mut [u8],
) {
    if output.is_empty() {
        return;
    }
    window.assert_valid();
    let pooled = input.extent.resized(output_size);
    let channels = output.len() / pooled.pixels();
    assert_eq!(
        [input.bytes.len(), output.len()],
        [input.extent, pooled].map(|of| volume([of.pixels(), channels]))
    );
    let (axes, padded) = (window.axes(input.extent, pooled), window.padded(input.extent));
    let job = Job { pooling, input, grids, axes, padded, channels };
    let pixels_per_task = (16 * STREAM_CHUNK).div_ceil(volume([window.taps(), channels]));
    cpu.for_chunks(output, pixels_per_task * channels, |task, chunk| {
        vectorize(
            cpu,
            #[inline(always)]
            || job.pixels(task * pixels_per_task, chunk),
        );
    });
}

#[derive(Clone, Copy)]
struct Job<'a> {
    pooling: Pooling,
    input: Images<'a>,
    grids: [Grid; 2],
    axes: [Axis; 2],
    padded: [usize; 2],
    channels: usize,
}

impl Job<'_> {
    #[inline(always)]
    fn pixels(self, first: usize, output: &mut [u8]) {
        let ([down, across], [from, to], flip) = (self.axes, self.grids, self.input.coding.flip_to(false));
        for (pixel, output) in (first..).zip(output.chunks_exact_mut(self.channels)) {
            let (line, x) = (pixel / across.output, pixel % across.output);
            let (image, y) = (line / down.output, line % down.output);
            let (rows, columns) = (down.taps_inside(y), across.taps_inside(x));
            for (block, target) in output.chunks_mut(BLOCK).enumerate() {
                macro_rules! each_byte {
                    (|$lane:ident, $byte:ident| $body:expr) => {
                        for tap_y in rows.clone() {
                            let line = (image * down.input + down.source(y, tap_y)) * across.input;
                            for tap_x in columns.clone() {
                                let source = (line + across.source(x, tap_x)) * self.channels + block * BLOCK;
                                let bytes = leading::<BLOCK>(&self.input.bytes[source..]);
                                for $lane in 0..BLOCK {
                                    let $byte = bytes[$lane];
                                    $body;
                                }
                            }
                        }
                    };
                }
                let mut results = [0; BLOCK];
                if self.pooling == Pooling::Max {
                    each_byte!(|lane, byte| results[lane] = results[lane].max(byte ^ flip));
                    for result in &mut results {
                        *result ^= flip;
                    }
                } else {
                    // Averages often lie halfway between two steps, so they are rounded as their floats would be.
                    let mut sums = [0.0; BLOCK];
                    each_byte!(|lane, byte| sums[lane] += from.coding.steps(byte) as f32 * from.scale);
                    let count = match self.pooling {
                        Pooling::Average { count_padding: true } => {
                            self.padded_taps(0, y) * self.padded_taps(1, x)
                        }
                        Pooling::Average { count_padding: false } => rows.len() * columns.len(),
                        _ => 1,
                    };
                    for lane in 0..BLOCK {
                        results[lane] = to.byte(sums[lane] / count.max(1) as f32 / to.scale);
                    }
                }
                store_leading(results, target);
            }
        }
    }

    fn padded_taps(&self, axis: usize, position: usize) -> usize {
        let Axis { kernel, stride, dilation, .. } = self.axes[axis];
        kernel.min(self.padded[axis].saturating_sub(position * stride).div_ceil(dilation))
    }
}
