//! What keeps Strassen's sums from drowning small values in the rounding errors of large ones.
//!
//! Columns of the weights are scaled to one size while they are added. Rows of the input are measured, and
//! those that differ too much from their neighbours, or are not finite, are multiplied the plain way.

use std::ops::RangeInclusive;

use crate::Result;
use crate::cpu::Cpu;
use crate::cpu::gemm::panels::Panels;
use crate::cpu::simd::{LINE, Vector, kernel};
use crate::memory::Block;

/// How many times larger than a row's own terms those may be that cancel in its result.
const MOST_CANCELLATION: f32 = 64.0;
/// Beyond these, a size or its inverse could leave the normal floats.
const SIZES: RangeInclusive<f32> = 1.0 / (1_u128 << 100) as f32..=(1_u128 << 100) as f32;

pub(in crate::cpu) struct Balance {
    /// The power of two of the largest magnitude in each column, by which scaling is exact, or zero.
    pub(super) sizes: Block<f32>,
    pub(super) inverse_sizes: Block<f32>,
    /// For each term, the sum of the squares of its scaled weights, over the mean of those sums.
    pub(super) energies: Block<f32>,
}

impl Balance {
    /// Gives nothing for weights that are not finite. Both their extents are multiples of a line.
    pub fn of<V: Vector>(cpu: &Cpu, weights: &Panels) -> Result<Option<Self>> {
        let (depth, columns) = (weights.shape.depth, weights.shape.columns);
        let mut sizes = Block::<f32>::for_overwrite(columns)?;
        cpu.for_chunks(&mut sizes, LINE, |panel, sizes| largest_in_columns::<V>(weights.panel(panel), sizes));
        for size in sizes.iter_mut().filter(|size| **size > 0.0) {
            *size =
                f32::from_bits(size.to_bits() & f32::INFINITY.to_bits()).clamp(*SIZES.start(), *SIZES.end());
        }
        let inverse_sizes = Block::collect(sizes.iter().map(|size| size.max(*SIZES.start()).recip()))?;
        let mut energies = Block::for_overwrite(depth)?;
        cpu.for_chunks(&mut energies, LINE, |run, energies| {
            sum_squares::<V>(weights, run * LINE, &inverse_sizes, energies)
        });
        let mean = energies.iter().sum::<f32>() / depth as f32;
        energies.iter_mut().for_each(|energy| *energy /= mean);
        Ok(mean.is_normal().then_some(Self { sizes, inverse_sizes, energies }))
    }
}

/// The sizes of a pair of rows.
pub(super) struct Measure<V> {
    /// The squares of both rows, which any weight may meet.
    mixed: V,
    /// Each row's squares, by the weights that belong to them.
    own: [V; 2],
}

impl<V: Vector> Measure<V> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { mixed: V::zero(), own: [V::zero(); 2] }
    }

    #[inline(always)]
    pub fn add(&mut self, row: usize, values: V, energies: V) {
        let squares = values * values;
        self.mixed = self.mixed + squares;
        self.own[row] = squares.mul_add(energies, self.own[row]);
    }

    #[inline(always)]
    pub fn is_balanced(&self) -> bool {
        let (mixed, least) = (self.mixed.sum(), self.own[0].sum().min(self.own[1].sum()));
        mixed.is_normal() && mixed / (MOST_CANCELLATION * MOST_CANCELLATION) <= least
    }
}

fn largest_in_columns<V: Vector>(panel: &[[f32; LINE]], sizes: &mut [f32]) {
    kernel!(V, {
        let mut largest = [V::zero(); 4];
        for line in panel {
            for n in 0..LINE / V::LANES {
                largest[n] = V::read(&line[n * V::LANES..]).and_bits(u32::MAX >> 1).max(largest[n]);
            }
        }
        for n in 0..LINE / V::LANES {
            largest[n].write(&mut sizes[n * V::LANES..]);
        }
    });
}

/// Fills `energies` for a line of terms from `first` on.
fn sum_squares<V: Vector>(weights: &Panels, first: usize, scales: &[f32], energies: &mut [f32]) {
    kernel!(V, {
        let mut sums = [V::zero(); LINE];
        for (panel, scales) in scales.as_chunks::<LINE>().0.iter().enumerate() {
            for (sum, line) in sums.iter_mut().zip(&weights.panel(panel)[first..]) {
                for lane in (0..LINE).step_by(V::LANES) {
                    let scaled = V::read(&line[lane..]) * V::read(&scales[lane..]);
                    *sum = scaled.mul_add(scaled, *sum);
                }
            }
        }
        for term in 0..LINE {
            energies[term] = sums[term].sum();
        }
    });
}
