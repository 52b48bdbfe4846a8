//! Coefficients, and the inverse transform that turns them into samples.
//!
//! Neighbouring blocks lie side by side, one in each lane of a vector, so that the transform is plain
//! arithmetic that vectorises on any processor. It rounds as libjpeg's accurate integer transform does.

use std::num::Wrapping;
use std::ops::{Index, IndexMut};

use crate::Result;
use crate::cpu::{Cpu, vectorize};
use crate::image::Size;
use crate::memory::Block;

const LANES: usize = 16;

/// The coefficients of [`LANES`] blocks, in zigzag order.
type Group = [[i16; LANES]; 64];

/// Where each row and column of a block comes in zigzag order.
const ZIGZAG: [[usize; 8]; 8] = [
    [0, 1, 5, 6, 14, 15, 27, 28],
    [2, 4, 7, 13, 16, 26, 29, 42],
    [3, 8, 12, 17, 25, 30, 41, 43],
    [9, 11, 18, 24, 31, 40, 44, 53],
    [10, 19, 23, 32, 39, 45, 52, 54],
    [20, 22, 33, 38, 46, 51, 55, 60],
    [21, 34, 37, 47, 50, 56, 59, 61],
    [35, 36, 48, 49, 57, 58, 62, 63],
];

/// One block's coefficients, in zigzag order.
pub(super) struct Coefficients<'a> {
    group: &'a mut Group,
    lane: usize,
}

impl Index<usize> for Coefficients<'_> {
    type Output = i16;

    #[inline(always)]
    fn index(&self, index: usize) -> &i16 {
        &self.group[index][self.lane % LANES]
    }
}

impl IndexMut<usize> for Coefficients<'_> {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut i16 {
        &mut self.group[index][self.lane % LANES]
    }
}

/// Rows of one component's blocks.
pub(super) struct Blocks {
    groups: Block<Group>,
    groups_across: usize,
}

impl Blocks {
    pub(super) fn zeroed(blocks: Size) -> Result<Self> {
        let groups_across = blocks.width.div_ceil(LANES);
        Ok(Self { groups: Block::zeroed(groups_across * blocks.height)?, groups_across })
    }

    /// The length of the rows that [`Self::take_samples`] writes.
    pub(super) fn samples_across(&self) -> usize {
        self.groups_across * LANES * 8
    }

    #[inline(always)]
    pub(super) fn at(&mut self, column: usize, row: usize) -> Coefficients<'_> {
        Coefficients {
            group: &mut self.groups[row * self.groups_across + column / LANES],
            lane: column % LANES,
        }
    }

    /// Writes the eight rows of samples that a row of blocks stands for, and zeroes the blocks.
    pub(super) fn take_samples(&mut self, row: usize, quantization: &[u16; 64], samples: &mut [u8]) {
        let stride = self.samples_across();
        let groups = &mut self.groups[row * self.groups_across..][..self.groups_across];
        vectorize(
            Cpu::configured(),
            #[inline(always)]
            || {
                for (index, group) in groups.iter_mut().enumerate() {
                    transform(group, quantization, &mut samples[index * LANES * 8..], stride);
                    *group = [[0; LANES]; 64];
                }
            },
        );
    }
}

/// Damaged data may overflow.
type Value = Wrapping<i32>;

const FRACTION_BITS: usize = 13;
/// The extra precision of values between the two passes.
const GUARD_BITS: usize = 2;

#[inline(always)]
fn transform(group: &Group, quantization: &[u16; 64], samples: &mut [u8], stride: usize) {
    let mut halfway = [[[Wrapping(0); LANES]; 8]; 8];
    let mut values = [Wrapping(0); 8];
    for column in 0..8 {
        for lane in 0..LANES {
            for (value, places) in values.iter_mut().zip(&ZIGZAG) {
                let at = places[column] % 64;
                *value = Wrapping(i32::from(group[at][lane]) * i32::from(quantization[at]));
            }
            inverse_dct(&mut values, FRACTION_BITS - GUARD_BITS);
            for (row, &value) in halfway.iter_mut().zip(&values) {
                row[column][lane] = value;
            }
        }
    }
    for (index, row) in halfway.iter().enumerate() {
        let words = &mut samples[index * stride..].as_chunks_mut::<4>().0.as_chunks_mut::<2>().0[..LANES];
        for (lane, words) in words.iter_mut().enumerate() {
            for (value, column) in values.iter_mut().zip(row) {
                *value = column[lane];
            }
            inverse_dct(&mut values, FRACTION_BITS + GUARD_BITS + 3);
            for (word, four) in words.iter_mut().zip(values.as_chunks::<4>().0) {
                let level = |at: usize| ((four[at].0 + 128).clamp(0, 255) as u32) << (8 * at);
                *word = (level(0) | level(1) | level(2) | level(3)).to_le_bytes();
            }
        }
    }
}

/// The factorisation of Loeffler, Ligtenberg and Moschytz, in fixed point.
#[inline(always)]
fn inverse_dct(x: &mut [Value; 8], dropped_bits: usize) {
    let times =
        |value: Value, factor: f64| value * Wrapping((factor * (1 << FRACTION_BITS) as f64 + 0.5) as i32);
    let half = Wrapping(1) << (dropped_bits - 1);

    let (sum, difference) =
        (((x[0] + x[4]) << FRACTION_BITS) + half, ((x[0] - x[4]) << FRACTION_BITS) + half);
    let shared = times(x[2] + x[6], 0.541_196_100);
    let (outer, inner) = (shared + times(x[2], 0.765_366_865), shared - times(x[6], 1.847_759_065));
    let even = [sum + outer, difference + inner, difference - inner, sum - outer];

    let shared = times(x[1] + x[3] + x[5] + x[7], 1.175_875_602);
    let (x17, x35) = (times(x[1] + x[7], 0.899_976_223), times(x[3] + x[5], 2.562_915_447));
    let x37 = shared - times(x[3] + x[7], 1.961_570_560);
    let x15 = shared - times(x[1] + x[5], 0.390_180_644);
    let odd = [
        times(x[1], 1.501_321_110) - x17 + x15,
        times(x[3], 3.072_711_026) - x35 + x37,
        times(x[5], 2.053_119_869) - x35 + x15,
        times(x[7], 0.298_631_336) - x17 + x37,
    ];
    for at in 0..4 {
        (x[at], x[7 - at]) = ((even[at] + odd[at]) >> dropped_bits, (even[at] - odd[at]) >> dropped_bits);
    }
}
