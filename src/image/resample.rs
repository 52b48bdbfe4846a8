//! A separable resampler that takes one row at a time.

use std::ops::{AddAssign, Mul};

use bytemuck::{Pod, Zeroable};

use super::filter::Taps;
use super::{Filter, Size};
use crate::Result;
use crate::memory::Block;

/// Channels are blended four at a time, which is one vector on every processor.
const LANES: usize = 4;

/// A value that can be resampled, and the type in which its weighted sums are taken.
pub trait Sample: Pod {
    type Sum: Pod + From<Self> + From<f32> + AddAssign + Mul<Output = Self::Sum>;

    fn from_sum(sum: Self::Sum) -> Self;
}

impl Sample for u8 {
    type Sum = f32;

    #[inline]
    fn from_sum(sum: f32) -> Self {
        (sum + 0.5) as Self
    }
}

impl Sample for f32 {
    type Sum = Self;

    fn from_sum(sum: Self) -> Self {
        sum
    }
}

impl Sample for f64 {
    type Sum = Self;

    fn from_sum(sum: Self) -> Self {
        sum
    }
}

/// Resizes each picture in `input`, a run of `(height, width, channels)` pictures.
pub fn resize<T: Sample>(
    input: &[T],
    from: Size,
    channels: usize,
    filter: Filter,
    to: Size,
    output: &mut [T],
) -> Result<()> {
    let mut resampler = Resampler::new(from, to, channels, filter)?;
    let mut output_rows = output.chunks_exact_mut(to.width * channels);
    for (index, row) in input.chunks_exact(from.width * channels).enumerate() {
        resampler.push(index % from.height, row, &mut |_, resized| {
            if let Some(output_row) = output_rows.next() {
                output_row.copy_from_slice(resized);
            }
        });
    }
    Ok(())
}

pub(super) struct Resampler<T: Sample> {
    across: Taps,
    down: Taps,
    channels: usize,
    /// The latest source rows, each at its index modulo the longest run of taps.
    recent_rows: Block<T>,
    /// A row blended down but not yet across, with room to read `LANES` values at its last channel.
    blended: Block<T::Sum>,
    resized: Block<T>,
    next_target: usize,
}

impl<T: Sample> Resampler<T> {
    pub(super) fn new(from: Size, to: Size, channels: usize, filter: Filter) -> Result<Self> {
        ensure!(
            !from.is_empty() && !to.is_empty() && channels > 0,
            "cannot resize {from} pixels of {channels} channels to {to}"
        );
        let [across, down] = Taps::for_resize(filter, from, to)?;
        Ok(Self {
            recent_rows: Block::for_overwrite(Size { height: down.longest(), ..from }.values(channels)?)?,
            blended: Block::zeroed(Size { height: 1, ..from }.values(channels)?.saturating_add(LANES))?,
            resized: Block::for_overwrite(Size { height: 1, ..to }.values(channels)?)?,
            across,
            down,
            channels,
            next_target: 0,
        })
    }

    /// Takes source row `y`, and emits each row of the result that it completes. Row 0 starts a picture.
    pub(super) fn push(&mut self, y: usize, row: &[T], emit: &mut dyn FnMut(usize, &[T])) {
        if y == 0 {
            self.next_target = 0;
        }
        if self.next_target == self.down.len() || y < self.down.get(self.next_target).0 {
            return;
        }
        self.recent_rows[y % self.down.longest() * row.len()..][..row.len()].copy_from_slice(row);
        while self.next_target < self.down.len() {
            let (start, weights) = self.down.get(self.next_target);
            if start + weights.len() > y + 1 {
                break;
            }
            self.blend_down(row.len());
            self.blend_across();
            emit(self.next_target, &self.resized);
            self.next_target += 1;
        }
    }

    fn blend_down(&mut self, row_len: usize) {
        let (start, weights) = self.down.get(self.next_target);
        let blended = &mut self.blended[..row_len];
        bytemuck::fill_zeroes(blended);
        for (y, &weight) in (start..).zip(weights) {
            let row = &self.recent_rows[y % self.down.longest() * row_len..][..row_len];
            let weight = T::Sum::from(weight);
            for (sum, &value) in blended.iter_mut().zip(row) {
                *sum += weight * T::Sum::from(value);
            }
        }
    }

    fn blend_across(&mut self) {
        let (channels, blended) = (self.channels, &self.blended[..]);
        for (pixel, (start, weights)) in self.resized.chunks_exact_mut(channels).zip(self.across.iter()) {
            for (group, results) in pixel.chunks_mut(LANES).enumerate() {
                let mut sums = [T::Sum::zeroed(); LANES];
                let mut at = start * channels + group * LANES;
                for &weight in weights {
                    let (weight, values) = (T::Sum::from(weight), &blended[at..at + LANES]);
                    for lane in 0..LANES {
                        sums[lane] += weight * values[lane];
                    }
                    at += channels;
                }
                results.iter_mut().zip(sums).for_each(|(result, sum)| *result = T::from_sum(sum));
            }
        }
    }
}
